"""The media toolset: speaking and drawing."""

import hashlib
from typing import Annotated

from pydantic import Base64Bytes, BaseModel, Field, ValidationError

from perdure.core.media import as_image
from perdure.tools.builtin.files import replace_content, writable
from perdure.tools.context import ToolContext
from perdure.tools.media import endpoint, speech
from perdure.tools.tool import ToolError, tool

_SECONDS = endpoint.SECONDS + 60


class _Image(BaseModel):
    b64_json: Base64Bytes


class _Images(BaseModel):
    data: list[_Image] = Field(min_length=1)


@tool("media", "once", sandbox=True, timeout=_SECONDS, available=lambda turn: turn.settings.speech.provider != "off")
async def speak(
    ctx: ToolContext, text: Annotated[str, Field(min_length=1, max_length=speech.MAX_CHARACTERS), "Plain words."]
) -> str:
    """Turn text into speech: an audio file, which a chat plays as a voice note."""
    stem = await _prepare(ctx, "speech")
    return await _save(ctx, f"{stem}.ogg", await speech.speak(ctx.runtime, ctx.turn, text))


@tool("media", "once", sandbox=True, timeout=_SECONDS, available=lambda turn: bool(turn.settings.images.model))
async def generate_image(
    ctx: ToolContext,
    prompt: Annotated[str, Field(min_length=1, max_length=32_000), "What it shows."],
    size: Annotated[str, Field(pattern=r"^(\d{2,4}x\d{2,4})?$"), "Such as 1024x1024."] = "",
) -> str:
    """Draw a picture from a description, as an image file. Each one costs money."""
    settings = ctx.turn.settings.images
    body = {"prompt": prompt}
    if size:
        body["size"] = size
    if not settings.model.startswith("gpt-image"):  # these give only Base64, and refuse to be asked for it
        body["response_format"] = "b64_json"
    stem = await _prepare(ctx, "image")
    answer = await endpoint.place(
        ctx.runtime, ctx.turn, endpoint.Order("images", settings, "/images/generations", body, 1)
    )
    try:
        content = _Images.model_validate_json(answer).data[0].b64_json
    except ValidationError:
        content = b""
    if not (image := as_image(content)):
        raise ToolError("images.base_url did not answer with an image in `b64_json`.")
    return await _save(ctx, f"{stem}.{image['media_type'].removeprefix('image/')}", content)


async def _prepare(ctx: ToolContext, kind: str) -> str:
    """A path without its ending. Whatever could keep it from being written comes before the money is spent."""
    stem = f"{(await ctx.runner()).place.workspace}/{kind}-{hashlib.sha256(ctx.call.claim.encode()).hexdigest()[:8]}"
    await writable(ctx, stem)
    await ctx.begin_once()
    return stem


async def _save(ctx: ToolContext, path: str, content: bytes) -> str:
    await replace_content(ctx, path, content)
    return f"Saved as {path}. A reply that links this path brings the file to a chat."

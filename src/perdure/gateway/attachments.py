"""A message's files: images go to the model, speech becomes text, and the rest is saved."""

import asyncio
import mimetypes
import re
from pathlib import Path
from typing import Any

from perdure.core.errors import LimitError, PerdureError, UsageError
from perdure.core.home import Home, write_private
from perdure.core.media import as_image, is_binary
from perdure.core.settings.gateway import VoiceSettings
from perdure.core.text import decode
from perdure.gateway import voice
from perdure.gateway.adapter import Adapter
from perdure.gateway.faults import RefusedError
from perdure.schemas.gateway import MAX_FILE_BYTES, Attachment, Incoming
from perdure.schemas.submission import MAX_IMAGE_BYTES

MAX_ATTACHMENTS = 10
_QUOTED_BYTES = 30_000
_RETRY_PAUSES = (1, 5)


async def unpack(
    home: Home, speech: VoiceSettings, adapter: Adapter[Any], message: Incoming, folder: Path
) -> tuple[str, list[dict[str, str]]]:
    """The text and the images of a message's turn."""
    if len(message.attachments) > MAX_ATTACHMENTS:
        raise LimitError(f"A message may have {MAX_ATTACHMENTS} files. Send it again with fewer.")
    parts = [message.text.strip()]
    images = []
    for position, attachment in enumerate(message.attachments, 1):
        content = await _download(adapter, attachment)
        name = re.sub(r"[^\w.-]+", "_", attachment.name)[-60:]
        if len(content) <= MAX_IMAGE_BYTES and (image := as_image(content)):
            images.append(image)
        elif (attachment.media_type or mimetypes.guess_type(name)[0] or "").startswith("audio/"):
            parts.append(f"[Voice memo] {await voice.transcribe(home, speech, name, content)}")
        else:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = folder / f"{position}-{name}"
            write_private(path, content)
            parts.append(f"[The file {name} came with this message. It is saved as {path}]{_quoted(content)}")
    return "\n\n".join(filter(None, parts)), images


def _quoted(content: bytes) -> str:
    """A short text travels in the message, where it can be read without file tools and on any backend."""
    binary = content.startswith(b"%PDF") or is_binary(content)
    if binary or len(content) > _QUOTED_BYTES:
        return ""
    return f"\n{decode(content)}"


async def _download(adapter: Adapter[Any], attachment: Attachment) -> bytes:
    for pause in (*_RETRY_PAUSES, 0):
        try:
            content = await asyncio.wait_for(adapter.download(attachment), 120)
        except Exception as error:
            fault = adapter.fault(error)
            if isinstance(fault, RefusedError | UsageError):
                break
            await asyncio.sleep(pause)
        else:
            if len(content) <= MAX_FILE_BYTES:
                return content
            break
    raise PerdureError(
        f"{attachment.name} could not be fetched, so the message was not read. "
        f"A file may have {MAX_FILE_BYTES // 1_000_000} MB. Send it again."
    )

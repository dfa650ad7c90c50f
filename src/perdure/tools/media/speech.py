"""Text to speech, as Opus in Ogg, which is what chat platforms play as a voice note."""

import re

from markdown_it import MarkdownIt

from perdure.core.errors import PerdureError
from perdure.core.media import opus_seconds
from perdure.runtime.process import Runtime
from perdure.store.turn_records import TurnRecord
from perdure.tools.isolation.pool import Limits, Pool
from perdure.tools.media import endpoint, piper

MAX_CHARACTERS = 4000
_LIMITS = Limits("Speaking", seconds=endpoint.SECONDS, megabytes=1500)
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
_REST = "The rest is in the text."


def _pool(_: Runtime) -> Pool:
    """One voice at a time, which stays loaded for a minute."""
    return Pool(1, 60)


async def speak(runtime: Runtime, turn: TurnRecord, text: str) -> bytes:
    settings = turn.settings.speech
    if settings.provider == "local":
        async with runtime.shared(_pool).child() as child:
            return bytes(await child.call(_LIMITS, piper.speak, settings.voice or piper.DEFAULT_VOICE, text))
    body = {"input": text, "voice": settings.voice or "alloy", "response_format": "opus"}
    audio = await endpoint.place(
        runtime, turn, endpoint.Order("speech", settings, "/audio/speech", body, len(text) / 1e6)
    )
    if opus_seconds(audio) is None:
        raise PerdureError("speech.base_url did not answer with Opus in Ogg, which a voice note needs.")
    return audio


def for_the_ear(markdown: str) -> str:
    """A reply's prose, without marks, addresses and code blocks, and cut at a sentence if it is too long."""
    lines = []
    for block in _PARSER.parse(markdown[: 10 * MAX_CHARACTERS]):
        line = "".join(" " if token.type.endswith("break") else token.content for token in block.children or [])
        if line := re.sub(r"https?://\S+", "", line).strip():
            lines.append(f"{line}." if line[-1].isalnum() else line)
    text = "\n".join(lines)
    if len(text) <= MAX_CHARACTERS:
        return text
    start = text[: MAX_CHARACTERS - len(_REST) - 1]
    sentences = re.match(r".*[.!?。]", start, re.S)
    return f"{sentences[0] if sentences else start}\n{_REST}"

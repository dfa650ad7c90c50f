"""Tells the model that its reply is read in a chat, and how a file gets there."""

from perdure.agent.hooks.base import TurnHooks
from perdure.core.settings.gateway import PLATFORMS
from perdure.runtime.process import Runtime
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import registry

_FILES = (
    "In a chat app the user cannot open your files. "
    "To attach a file or a picture to a reply there, link its path: [report](report.pdf)."
)
_TOOLS = {"generate_image": "generate_image {prompt} draws a picture", "speak": "speak {text} records a voice note"}
_BY_VOICE = "This reply is also read aloud to the user, so keep it short and plain."


class Chat(TurnHooks):
    async def prompt_section(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        if turn.settings.model.is_small:
            return ""
        parts = []
        if _takes_files(turn) and _may_use("read_file", turn):
            parts.append(_FILES)
        if tools := [about for name, about in _TOOLS.items() if _may_use(name, turn)]:
            parts.append(f"Through call_tool, {' and '.join(tools)}.")
        return " ".join(parts)

    async def note_for_message(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        is_spoken = turn.profile.extra.by_voice and turn.settings.speech.provider != "off" and _takes_files(turn)
        return _BY_VOICE if is_spoken else ""


def _takes_files(turn: TurnRecord) -> bool:
    """Whether the reply goes to a chat, on a platform that does."""
    platform = PLATFORMS.get((turn.profile.extra.deliver or "").partition(":")[0])
    return bool(platform and platform.file_bytes and not turn.depth)


def _may_use(tool: str, turn: TurnRecord) -> bool:
    return registry.permitted(registry.built_in()[tool], turn)

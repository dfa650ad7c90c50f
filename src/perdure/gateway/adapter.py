"""What a platform's adapter offers, and what it is offered."""

import mimetypes
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from perdure.core.media import opus_seconds
from perdure.core.settings.gateway import PlatformSettings
from perdure.gateway.faults import RefusedError
from perdure.gateway.markup import PLAIN, Dialect, utf16_units
from perdure.schemas.gateway import Attachment, Incoming, Quote

S = TypeVar("S", bound=PlatformSettings)
THREAD_MESSAGES = 50  # the most that are shown of a thread
# Python 3.11 knows these only if the machine has a list of its own.
_MEDIA_TYPES = {
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".ogg": "audio/ogg",
    ".m4a": "audio/mp4",
}


def media_type_of(name: str) -> str:
    return _MEDIA_TYPES.get(Path(name).suffix.lower()) or mimetypes.guess_type(name)[0] or "application/octet-stream"


@dataclass(frozen=True)
class Outgoing:
    chat: str
    key: str  # the same on every attempt at this piece: 32 hexadecimal digits
    text: str = ""  # in the adapter's dialect, and within its limit
    context: dict[str, Any] = field(default_factory=dict)
    buttons: dict[str, str] = field(default_factory=dict)  # a label, and the text to receive when it is pressed
    quiet: bool = False  # it should make no sound, where the platform lets a sender choose
    tracker: str = ""  # names the whole message to `Inbox.failed`


@dataclass(frozen=True)
class File:
    name: str
    content: bytes

    @property
    def media_type(self) -> str:
        return media_type_of(self.name)

    @property
    def voice_seconds(self) -> float | None:
        """Its length, if it can be sent as a voice note."""
        return opus_seconds(self.content)

    @property
    def is_image(self) -> bool:
        return self.media_type in ("image/png", "image/jpeg")


class Inbox(Protocol):
    @property
    def folder(self) -> Path:
        """For what an adapter must keep on this machine."""

    def connected(self) -> None:
        """Call once messages can be sent, and those that came in the meantime have been received."""

    async def receive(self, message: Incoming) -> None:
        """Returns once the message is stored. Acknowledge it only then."""

    async def failed(self, tracker: str, reason: str) -> None:
        """A message that the platform had taken did not arrive."""

    async def accounts(self) -> list[str]:
        """Those that are let in now, by the settings or by pairing. An adapter's own settings may be out of date."""

    async def may_invite(self, account: str, group: str) -> bool:
        """Whether a message from this account could get an answer in that room, if only a pairing code."""

    async def chats(self) -> list[str]:
        """Those in which the agent has been spoken to, the latest first."""

    async def cursor(self) -> str | None: ...

    async def save_cursor(self, cursor: str) -> None: ...


class Adapter(Generic[S]):
    """One connection to a platform. A new one is made for each attempt to connect."""

    limit: ClassVar[int]  # of one message, after formatting
    dialect: ClassVar[Dialect] = PLAIN
    pace: ClassVar[float] = 0  # seconds between two messages to one chat
    edits: ClassVar[bool] = False  # whether it can edit and delete its messages
    fails_late: ClassVar[bool] = False  # whether it calls `Inbox.failed`

    def __init__(self, settings: S, keys: Mapping[str, str], inbox: Inbox) -> None:
        self.settings = settings
        self.keys = keys
        self.inbox = inbox

    @staticmethod
    def measure(text: str, /) -> int:
        """A text's length, as the platform counts it."""
        return utf16_units(text)

    async def listen(self) -> None:
        """Connect, and receive until the connection ends."""
        raise NotImplementedError

    async def send(self, message: Outgoing) -> str | None:
        """Returns the message's id, as a reply to it would name it. A platform that `edits` must."""
        raise NotImplementedError

    async def edit(self, message: Outgoing, message_id: str) -> None:
        raise NotImplementedError

    async def delete(self, message: Outgoing, message_id: str) -> None:
        raise NotImplementedError

    async def typing(self, message: Outgoing) -> None:
        """Show for a few seconds that an answer is on its way, if the platform can."""

    async def send_file(self, message: Outgoing, file: File) -> None:
        raise RefusedError("This platform takes no files.")

    async def send_voice(self, message: Outgoing, file: File) -> None:
        """The file is Opus in Ogg."""
        await self.send_file(message, file)

    async def set_menu(self, commands: dict[str, str]) -> None:
        """Offer commands, by name and with their summaries, if the platform has a menu."""

    async def look_up(self, message: Incoming, message_id: str) -> Quote | None:
        """The message that this one replies to, if the platform gave only its id."""
        return None

    async def thread(self, message: Incoming) -> list[Quote]:
        """What came before a message in its thread, the oldest first."""
        return []

    async def download(self, attachment: Attachment) -> bytes:
        raise RefusedError("Files cannot be fetched from this platform.")

    def fault(self, error: Exception) -> Exception:
        """Turn the library's error into one of those in `faults`, where it tells what became of the message."""
        return error

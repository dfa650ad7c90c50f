"""What a platform's adapter offers, and what it is offered."""

import mimetypes
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from perdure.core.settings.gateway import PlatformSettings
from perdure.gateway.faults import RateLimitedError as RateLimitedError  # for adapters that import it from here
from perdure.gateway.faults import RefusedError
from perdure.gateway.markup import PLAIN, Dialect, utf16_units
from perdure.schemas.gateway import Attachment, Incoming

S = TypeVar("S", bound=PlatformSettings)


@dataclass(frozen=True)
class Outgoing:
    chat: str
    key: str  # the same on every attempt at this piece: 32 hexadecimal digits
    text: str = ""  # in the adapter's dialect, and within its limit
    context: dict[str, Any] = field(default_factory=dict)
    buttons: dict[str, str] = field(default_factory=dict)  # a label, and the text to receive when it is pressed


@dataclass(frozen=True)
class File:
    name: str
    content: bytes

    @property
    def media_type(self) -> str:
        return mimetypes.guess_type(self.name)[0] or "application/octet-stream"

    @property
    def is_image(self) -> bool:
        return self.media_type in ("image/png", "image/jpeg")


class Inbox(Protocol):
    def connected(self) -> None:
        """Call once messages can be sent."""

    async def receive(self, message: Incoming) -> None:
        """Returns once the message is stored. Acknowledge it only then."""

    async def cursor(self) -> str | None: ...

    async def save_cursor(self, cursor: str) -> None: ...


class Adapter(Generic[S]):
    """One connection to a platform. A new one is made for each attempt to connect."""

    limit: ClassVar[int]  # of one message, after formatting
    dialect: ClassVar[Dialect] = PLAIN
    pace: ClassVar[float] = 0  # seconds between two messages to one chat
    edits: ClassVar[bool] = False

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
        """Returns the message's id, on a platform that `edits`."""
        raise NotImplementedError

    async def edit(self, message: Outgoing, message_id: str) -> None:
        raise NotImplementedError

    async def typing(self, message: Outgoing) -> None:
        """Show for a few seconds that an answer is on its way, if the platform can."""

    async def send_file(self, message: Outgoing, file: File) -> None:
        raise RefusedError("This platform takes no files.")

    async def download(self, attachment: Attachment) -> bytes:
        raise RefusedError("Files cannot be fetched from this platform.")

    def fault(self, error: Exception) -> Exception:
        """Turn the library's error into one of those in `faults`, where it tells what became of the message."""
        return error

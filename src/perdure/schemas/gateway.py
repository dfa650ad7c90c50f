"""The gateway's inbox and outbox."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import Base64Bytes, BaseModel, Field

from perdure.core.settings.gateway import MAX_FILE_BYTES as MAX_FILE_BYTES
from perdure.schemas.approvals import ApprovalKind
from perdure.schemas.base import RequestBody, Schema

Address = Annotated[str, Field(min_length=1, max_length=600)]
OutgoingState = Literal["expected", "pending", "sent", "failed"]
MAX_ATTACHMENTS = 20


class Attachment(BaseModel):
    reference: str = Field(description="Whatever the adapter needs to download it.")
    name: str = "file"
    media_type: str = ""
    is_voice: bool = Field(False, description="Whether it is a voice memo, and not some recording sent as a file.")


class Quote(BaseModel):
    """Another message, which comes along with this one."""

    id: str = ""
    author: str = ""
    by_agent: bool = False
    text: str = ""
    attachments: list[Attachment] = []

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.attachments)


class Location(BaseModel):
    latitude: float
    longitude: float
    name: str = ""

    def __str__(self) -> str:
        return f"[Location: {self.latitude}, {self.longitude}] {self.name}".strip()


class Contact(BaseModel):
    name: str
    details: list[str] = Field([], description="Phone numbers and addresses.")

    def __str__(self) -> str:
        return f"[Contact] {', '.join([self.name, *self.details])}"


class Incoming(BaseModel):
    """A message from a chat platform."""

    chat: Address = Field(description="Where an answer goes. It names the thread too.")
    id: Address
    account: Address
    aliases: list[Address] = Field([], max_length=10, description="Other ids of the same account.")
    name: str = ""
    text: str = Field("", description="The sender's own words, with links and names written out.")
    group: str | None = Field(None, description="The group's id, without the thread. None in a private chat.")
    addressed: bool = Field(False, description="In a group: whether the agent was mentioned or answered.")
    attachments: list[Attachment] = []
    reply_to: Quote | None = Field(None, description="With only an id, it is looked up when the message is handled.")
    forwarded: list[Quote] = []
    thread_id: str = Field("", description="The id of the thread or topic that it is in, or of its first message.")
    thread: list[Quote] = Field([], description="What the agent has not seen of that thread, the oldest first.")
    locations: list[Location] = []
    contacts: list[Contact] = []
    edits: str = Field("", description="The id of the message whose new text this is.")
    unsupported: str = Field("", description='What it holds that cannot be read, such as "a poll".')
    context: dict[str, Any] = Field({}, description="Given back to the adapter when it answers this message.")

    @property
    def is_only_text(self) -> bool:
        return not (self.attachments or self.forwarded or self.locations or self.contacts)

    @property
    def is_readable(self) -> bool:
        return bool(self.text.strip()) or not self.is_only_text

    @property
    def all_attachments(self) -> list[Attachment]:
        """Its own, and those of what it forwards or replies to."""
        quotes = filter(None, [*self.forwarded, self.reply_to])
        return [*self.attachments, *(each for quote in quotes for each in quote.attachments)]

    def as_edit(self, version: object) -> Self:
        """For a platform on which an edit keeps its message's id. `version` tells it from the other edits."""
        return self.model_copy(update={"edits": self.id, "id": f"{self.id} edit {version}"})

    def as_quote(self, author: str) -> Quote:
        parts = [self.text, *map(str, self.locations), *map(str, self.contacts)]
        if self.unsupported:
            parts.append(f"[{self.unsupported}]")
        return Quote(id=self.id, author=author, text="\n".join(filter(None, parts)), attachments=self.attachments)

    def as_forwarded(self, author: str) -> Self:
        """For a platform on which a forward looks like any message: nothing in it is the sender's own."""
        own = {"text": "", "attachments": [], "locations": [], "contacts": [], "unsupported": ""}
        return self.model_copy(update=own | {"forwarded": [self.as_quote(author)]})


class Receipt(Schema):
    state: Literal["stored", "ignored", "stranger", "duplicate", "refused"]


class WaitingMessage(Schema):
    id: int
    platform: str
    chat: str
    ready_in: float = Field(0, description="Seconds for which further pieces may still join it.")


class AskedInChat(Schema):
    """An approval or a question that was put to a chat."""

    id: str
    kind: ApprovalKind
    choices: list[str]
    session: str
    subject: str = ""
    was_shown: bool = Field(True, description="Whether it had been sent when the message arrived.")
    is_replied_to: bool = False
    is_overtaken: bool = Field(False, description="Whether another session has answered in the chat since.")


class OpenedMessage(Schema):
    message: Incoming
    person: str | None = Field(description="Null if the account is no longer let in.")
    session: str | None = None
    is_first: bool = Field(False, description="Whether its session has had no message from its chat yet.")
    asked: list[AskedInChat] = []


class MessageOutcome(RequestBody):
    reply: str = ""
    session: str | None = Field(None, description="If it is given, even as null, the person's chats move to it.")
    approval: str | None = Field(None, description="One that was decided here. Its turn's result comes here too.")
    turn: str | None = Field(None, description="One whose end is to be told here.")


class Cursor(RequestBody):
    cursor: str


class Document(RequestBody):
    name: str = Field(max_length=255)
    data: Base64Bytes


class Outgoing(Schema):
    id: UUID
    platform: str
    chat: str
    state: OutgoingState
    turn_id: str | None
    text: str
    file_name: str | None
    draft: str | None = Field(description="The platform's id of a preview that is to be replaced.")
    pieces_sent: int
    context: dict[str, Any]
    approval: str | None
    person: str | None = Field(description="The owner of its turn.")
    kind: str | None = Field(description="The kind of its turn.")
    started_at: datetime | None = Field(None, description="Of its turn.")
    is_long: bool = Field(False, description="Whether its turn took so long that an edited draft would go unnoticed.")
    quiet: bool = Field(False, description="Whether it should arrive without a sound.")


class GatewayWork(Schema):
    """For each chat: the next message to handle, the next to send, and the next turn whose reply is expected."""

    inbox: list[WaitingMessage]
    outbox: list[Outgoing]
    expected: list[Outgoing]


_Count = Annotated[int, Field(ge=0, lt=2**31)]


class DeliveryProgress(RequestBody):
    state: Literal["sent", "failed"] | None = None
    pieces_sent: _Count | None = None
    unconfirmed_sends: _Count | None = None
    unconfirmed_piece: _Count | None = None
    draft: str | None = None
    error: str | None = None
    message_id: str | None = Field(None, max_length=600, description="The platform's id of the piece just sent.")
    may_yet_fail: bool = Field(False, description="With `sent`: the platform reports failures later, so keep it a day.")


class LateFailure(RequestBody):
    error: str


class Delivery(Schema):
    """How far an outgoing message has got."""

    state: OutgoingState
    draft: str | None
    pieces_sent: int
    error: str | None
    unconfirmed_sends: int
    unconfirmed_piece: int | None


class Backlog(Schema):
    platform: str
    pending: int
    failed: int
    last_error: str | None


class UndeliveredMessage(Schema):
    id: UUID
    platform: str
    chat: str
    state: Literal["pending", "failed", "unconfirmed"] = Field(description="An unconfirmed one may have arrived.")
    text: str = Field(description="Its first 200 characters, or its file's name.")
    error: str | None
    created_at: datetime

"""The gateway's inbox and outbox."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from perdure.schemas.approvals import ApprovalKind
from perdure.schemas.base import RequestBody, Schema

Address = Annotated[str, Field(min_length=1, max_length=600)]
OutgoingState = Literal["expected", "pending", "sent", "failed"]
MAX_FILE_BYTES = 20_000_000


class Attachment(BaseModel):
    reference: str = Field(description="Whatever the adapter needs to download it.")
    name: str = "file"
    media_type: str = ""


class Incoming(BaseModel):
    """A message from a chat platform."""

    chat: Address = Field(description="Where an answer goes. It names the thread too.")
    id: Address
    account: Address
    name: str = ""
    text: str = ""
    group: str | None = Field(None, description="The group's id, without the thread. None in a private chat.")
    addressed: bool = Field(False, description="In a group: whether the agent was mentioned or answered.")
    attachments: list[Attachment] = []
    context: dict[str, Any] = Field({}, description="Given back to the adapter when it sends to this chat.")


class Receipt(Schema):
    state: Literal["stored", "ignored", "stranger", "duplicate", "refused"]


class WaitingMessage(Schema):
    id: int
    platform: str
    chat: str


class AskedInChat(Schema):
    """An approval or a question that was put to a chat."""

    id: str
    kind: ApprovalKind
    choices: list[str]
    session: str


class OpenedMessage(Schema):
    message: Incoming
    person: str | None = Field(description="Null if the account is no longer let in.")
    session: str | None = None
    asked: list[AskedInChat] = []


class MessageOutcome(RequestBody):
    reply: str = ""
    session: str | None = Field(None, description="If it is given, even as null, the person's chats move to it.")
    approval: str | None = Field(None, description="One that was decided here. Its turn's result comes here too.")


class Cursor(RequestBody):
    cursor: str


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

"""A message as its row holds it. A long turn reads thousands, so they stay plain dicts."""

from datetime import datetime
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

Role = Literal["system", "user", "assistant", "tool"]


class StoredCall(TypedDict):
    id: str
    name: str
    arguments: str  # JSON
    extra: NotRequired[dict[str, Any]]  # in rows of 0.1.0: the provider's own fields, such as a signature


class StoredImage(TypedDict):
    media_type: str
    data: str  # Base64


class StoredMessage(TypedDict):
    id: int
    session_id: str
    turn_id: str | None
    step: int
    position: int
    role: Role
    name: str | None
    content: str
    note: str  # context from Perdure that travels with it
    images: list[StoredImage]
    tool_calls: list[StoredCall]
    tool_call_id: str | None
    extra: dict[str, Any]  # a reply's reasoning and signatures
    provider: str | None
    external_id: str | None
    created_at: datetime

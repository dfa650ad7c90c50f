"""A message from a chat platform, as the gateway hands it to the service."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

Address = Annotated[str, Field(min_length=1, max_length=600)]
MAX_FILE_BYTES = 20_000_000


class Attachment(BaseModel):
    reference: str = Field(description="Whatever the adapter needs to download it.")
    name: str = "file"
    media_type: str = ""


class Incoming(BaseModel):
    chat: Address = Field(description="Where an answer goes. It names the thread too.")
    id: Address
    account: Address
    name: str = ""
    text: str = ""
    group: str | None = Field(None, description="The group's id, without the thread. None in a private chat.")
    addressed: bool = Field(False, description="In a group: whether the agent was mentioned or answered.")
    attachments: list[Attachment] = []
    context: dict[str, Any] = Field({}, description="Given back to the adapter when it sends to this chat.")

"""Messages that wait for a chat platform, as the service shows them."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, Field


class UndeliveredMessage(BaseModel):
    id: UUID
    platform: str
    chat: str
    state: Literal["pending", "failed", "unconfirmed"] = Field(description="An unconfirmed one may have arrived.")
    text: str = Field(description="Its first 200 characters, or its file's name.")
    error: str | None
    created_at: datetime

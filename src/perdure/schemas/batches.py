"""What a client hands over to start a batch."""

from pydantic import BaseModel, Field

from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS, MAX_SCRIPT_CHARACTERS, Name

MAX_ITEMS = 20_000


class Item(BaseModel):
    prompt: str = Field(max_length=MAX_MESSAGE_CHARACTERS, pattern=r"\S")
    setup: str = Field("", max_length=MAX_SCRIPT_CHARACTERS)
    check: str = Field("", max_length=MAX_SCRIPT_CHARACTERS)
    tools: list[Name] | None = None


class Batch(BaseModel):
    items: list[Item] = Field(min_length=1, max_length=MAX_ITEMS)
    key: str = Field(max_length=5000, description="The same key, items, options and model give the same batch.")
    concurrency: int = Field(8, ge=1, le=500)
    yes: bool = False
    model: Name | None = None
    backend: Name | None = None
    max_steps: int | None = Field(None, ge=1)
    environment: dict[str, str] = Field({}, max_length=5000)

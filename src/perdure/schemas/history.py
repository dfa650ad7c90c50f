"""The form in which messages are imported and exported: one JSON object a line."""

import json
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from perdure.schemas.base import GivenTime, RequestBody, Schema
from perdure.schemas.messages import Role, StoredCall

MAX_CONTENT_CHARACTERS = 10_000_000
_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "developer": "system", "function": "tool"}


class PastMessage(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    session: str = Field(min_length=1, max_length=400)
    role: Role
    content: str = Field(max_length=MAX_CONTENT_CHARACTERS)
    name: str | None = Field(None, max_length=400)
    time: GivenTime | None = Field(None, description="ISO 8601. Without an offset it is UTC.")
    id: str | None = Field(None, max_length=400)
    tool_calls: list[StoredCall] = Field([], max_length=500)
    tool_call_id: str | None = None
    title: str | None = None
    nth: int | None = Field(
        None, ge=0, lt=2**31, description="For an import in parts: how many equal messages came before."
    )

    @field_validator("role", mode="before")
    @classmethod
    def _usual_role(cls, role: Any) -> Any:
        return _ROLES.get(role.strip().lower(), role.strip().lower()) if isinstance(role, str) else role

    @field_validator("content", mode="before")
    @classmethod
    def _text_of_parts(cls, content: Any) -> Any:
        if isinstance(content, list) and all(isinstance(part, dict) for part in content):
            return "\n".join(str(part["text"]) for part in content if "text" in part)
        return "" if content is None else content

    @field_validator("time", "id", "name", mode="before")
    @classmethod
    def _blank_is_missing(cls, value: Any) -> Any:
        return (value.strip() or None) if isinstance(value, str) else value

    @field_validator("time")
    @classmethod
    def _with_zone(cls, time: datetime | None) -> datetime | None:
        return time and (time if time.tzinfo else time.replace(tzinfo=UTC))

    @field_validator("tool_calls", mode="before")
    @classmethod
    def _flat_calls(cls, calls: Any) -> Any:
        """Takes OpenAI's nested form too. Arguments that are not JSON are wrapped, so that the call can be replayed."""
        if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
            return calls or []
        flat = [call | (call["function"] if isinstance(call.get("function"), dict) else {}) for call in calls]
        return [{"id": c.get("id"), "name": c.get("name"), "arguments": _as_json(c.get("arguments"))} for c in flat]


class PastMessages(RequestBody):
    messages: list[PastMessage] = Field(max_length=50_000)
    dry_run: bool = Field(False, description="Only count what would be added.")


class ImportReport(Schema):
    sessions: list[str]
    imported: int
    skipped: int = Field(description="Those that were there already.")


def _as_json(arguments: Any) -> str:
    if not isinstance(arguments, str):
        return json.dumps(arguments or {})
    try:
        json.loads(arguments)
    except (ValueError, RecursionError):
        return json.dumps({"text": arguments})
    return arguments


def number_repeats(message: PastMessage, seen: Counter[int]) -> None:
    """Tell apart equal messages that have no id, so that importing a file again adds nothing."""
    if message.id is None and message.nth is None:
        key = hash((message.session, message.role, message.content))
        message.nth = seen[key]
        seen[key] += 1

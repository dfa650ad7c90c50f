"""A codec for the Temporal UI. Histories hold ids, and this puts their text beside them after a login.

The protocol is that of src/lib/services/data-encoder.ts in temporalio/ui 2.49.
"""

import base64
import json
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from perdure.client import Client
from perdure.core.errors import NotFoundError
from perdure.core.ids import is_call_id, is_turn_id
from perdure.core.text import clip, printable

_JSON = base64.b64encode(b"json/plain").decode()
_MOST_CHARACTERS = 20_000
_MOST_CALLS = 20


class Payload(BaseModel):
    metadata: dict[str, str] = {}
    data: str = ""


class Payloads(BaseModel):
    payloads: list[Payload | None] = Field([], max_length=1000)


async def decoded(client: Client, payload: Payload | None) -> Payload | None:
    """One with a type is a search attribute, which must keep its form."""
    if not payload or payload.metadata.get("encoding") != _JSON or "type" in payload.metadata:
        return payload
    with suppress(ValueError, RecursionError, NotFoundError):
        value = await _with_text(client, json.loads(base64.b64decode(payload.data)))
        return Payload(metadata=payload.metadata, data=base64.b64encode(json.dumps(value).encode()).decode())
    return payload


async def _with_text(client: Client, value: Any) -> Any:
    match value:
        case str() if is_turn_id(value) and " " not in value:
            turn = await client.timeline.turn(value, steps=1)
            return {"turn": value, "message": _shown(turn.text)}
        case {"turn": str(turn_id), "status": _} if is_turn_id(turn_id):
            ended = await client.turn(turn_id)
            return {"reply": _shown(ended.reply), "error": _shown(ended.error)} | value
        case {"ref": _, "call": str(call)} if is_call_id(call):
            return await _of_call(client, call, with_result=True) | value
        case {"calls": [*calls]} if all(isinstance(call, dict) and is_call_id(str(call.get("id"))) for call in calls):
            shown = [await _of_call(client, call["id"], with_result=False) | call for call in calls[:_MOST_CALLS]]
            return value | {"calls": shown + calls[_MOST_CALLS:]}
    return value


async def _of_call(client: Client, call_id: str, with_result: bool) -> dict[str, Any]:
    call = await client.timeline.tool_call(call_id)
    arguments = {name: _shown(value) if isinstance(value, str) else value for name, value in call.arguments.items()}
    if with_result:
        return {"tool": call.name, "arguments": arguments, "result": _shown(call.output)}
    return {"tool": call.name, "arguments": arguments}


def _shown(text: str | None) -> str | None:
    return text and printable(clip(text, _MOST_CHARACTERS))

"""Calls of the client's tools, and their results, as text in a session.

A turn cannot run these tools, so its reply ends in the calls, and their results are the next message. Nothing waits
in between, and a client that never sends the results leaves no turn open.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from perdure.api.messages import RequestFunctionCall

CALL_OPENING = "<client_call>"
CALL_CLOSING = "</client_call>"
RESULT_TAG = "client_result"


class ClientCall(BaseModel):
    name: str
    arguments: dict[str, Any] = {}

    @classmethod
    def sent_back(cls, function: RequestFunctionCall) -> Self:
        """From a client's history, where another model may have left arguments that are no JSON object."""
        try:
            return cls(name=function.name, arguments=from_json(function.arguments or "{}"))
        except ValueError:
            return cls(name=function.name, arguments={"unreadable": function.arguments})

    @property
    def arguments_json(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False)

    @property
    def written(self) -> str:
        """The same text however a client has spaced the arguments."""
        return CALL_OPENING + self.model_dump_json() + CALL_CLOSING


@dataclass(frozen=True)
class Reply:
    """What the assistant said, and the calls that it ended in."""

    text: str
    calls: Sequence[ClientCall] = ()

    @classmethod
    def parse(cls, written: str, offered: Collection[str]) -> Self:
        """A call that text follows is only quoted, so it stays text. So does one of a tool that is not offered."""
        text = written
        calls: list[ClientCall] = []
        while text.rstrip().endswith(CALL_CLOSING):
            before, opening, body = text.rstrip().removesuffix(CALL_CLOSING).rpartition(CALL_OPENING)
            call = _call_in(body)
            if not opening or call is None or call.name not in offered:
                break
            calls.insert(0, call)
            text = before
        return cls(text, calls)

    @property
    def written(self) -> str:
        if not self.calls:
            return self.text
        return "\n".join([self.text.strip(), *(call.written for call in self.calls)]).strip()


class CallFilter:
    """Keeps calls out of a stream's text. Whether a tag opens one is known only at the end, so the rest is held."""

    def __init__(self, offered: Collection[str]) -> None:
        self._offered = offered
        self._held = ""

    def add(self, piece: str) -> str:
        """The text that can be shown now."""
        if not self._offered:
            return piece
        text = self._held + piece
        start = _possible_opening(text)
        self._held = text[start:]
        return text[:start]

    def finish(self) -> str:
        """The held text that was no call."""
        return Reply.parse(self._held, self._offered).text


def written_result(name: str, text: str) -> str:
    enclosed = text.replace(f"</{RESULT_TAG}", f"<\\/{RESULT_TAG}")
    return f"<{RESULT_TAG} name={json.dumps(name)}>\n{enclosed}\n</{RESULT_TAG}>"


def _call_in(body: str) -> ClientCall | None:
    try:
        return ClientCall.model_validate_json(body)
    except ValidationError:
        return None


def _possible_opening(text: str) -> int:
    """Where the first opening tag starts, even one that the text's end cuts short; or else the text's length."""
    if CALL_OPENING in text:
        return text.index(CALL_OPENING)
    start = text.rfind("<")
    if start >= 0 and CALL_OPENING.startswith(text[start:]):
        return start
    return len(text)

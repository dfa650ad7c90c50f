"""Stored messages as a valid conversation for one model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from perdure.core.settings.model import ModelChoice
from perdure.llm import stored_replies
from perdure.llm.stored_replies import Origin
from perdure.llm.types import AssistantMessage, Image, Message, Text, ToolResult, UserMessage
from perdure.schemas.messages import StoredMessage

_NO_RESULT = "No result was recorded for this call."
_IMAGE_LEFT_OUT = "[An image is left out here, since the model's server refused it.]"
_NO_REPLY = AssistantMessage([Text("(no reply)")])
_NO_MESSAGE = UserMessage("(no message)")


@dataclass(frozen=True)
class Refusals:
    """What a model has refused in a session. The numbers are those of the last message that is affected."""

    images_through: int = 0
    reasoning_through: int = 0
    user_after_result: bool = False


@dataclass
class Transcript:
    """Grows by rows. Whatever was imported, each call has its own id and one result next to it, and roles alternate.

    Only the end ever changes, so that the provider's prefix cache holds.
    """

    origin: Origin | None = None  # whose reasoning may be handed back
    refusals: Refusals = field(default_factory=Refusals)
    alternating: bool = True
    messages: list[Message] = field(default_factory=list)
    _call_ids: set[str] = field(default_factory=set)

    def copy(self) -> "Transcript":
        return Transcript(self.origin, self.refusals, self.alternating, [*self.messages], {*self._call_ids})

    def extend(self, rows: Sequence[StoredMessage]) -> None:
        for first, *results in units(rows):
            if first["role"] == "assistant":
                self._add_reply(first, results)
            elif first["role"] == "user":
                opens_turn = first["step"] == 0 and first["position"] == 0
                self.add(self._user(_joined(first["note"], first["content"]), [first]), opens_turn)
            else:
                self.add(UserMessage(f"[Earlier {first['role']} message]\n{first['content']}"))

    def add(self, message: Message, opens_turn: bool = False) -> None:
        if self.alternating and (filler := self._filler_before(message, opens_turn)):
            self.messages.append(filler)
        self.messages.append(message)

    def _filler_before(self, message: Message, opens_turn: bool) -> Message | None:
        last = self.messages[-1] if self.messages else None
        if isinstance(message, AssistantMessage):
            return _NO_MESSAGE if last is None or isinstance(last, AssistantMessage) else None
        if not isinstance(message, UserMessage):
            return None
        # Within a turn, a reply that the model never gave would break its chain of reasoning.
        after_result = isinstance(last, ToolResult) and (opens_turn or self.refusals.user_after_result)
        return _NO_REPLY if after_result or isinstance(last, UserMessage) else None

    def _add_reply(self, row: StoredMessage, results: list[StoredMessage]) -> None:
        # A provider's ids are kept where they can be, since some expect their own back.
        ids = []
        for position, stored in enumerate(row["tool_calls"]):
            taken = stored["id"] in self._call_ids or not stored_replies.fits(stored["id"], self.origin)
            ids.append(f"call_{row['id']}_{position}" if taken else stored["id"])
            self._call_ids.add(ids[-1])
        is_refused = row["id"] <= self.refusals.reasoning_through
        message = stored_replies.read(row, ids, None if is_refused else self.origin)
        if self.alternating and not message.calls and not message.text.strip():
            message = _NO_REPLY  # providers refuse an empty message
        self.add(message)
        answers = {result["tool_call_id"]: _joined(result["content"], result["note"]) for result in results}
        for stored, call in zip(row["tool_calls"], message.calls, strict=True):
            self.add(ToolResult(call.id, call.name, answers.get(stored["id"], _NO_RESULT)))
        # Most providers take images only from the user.
        if any(result["images"] for result in results):
            self.add(self._user("Images from the tool results above:", results))

    def _user(self, text: str, rows: list[StoredMessage]) -> UserMessage:
        images = [Image(image["media_type"], image["data"]) for row in rows for image in row["images"]]
        if images and rows[0]["id"] <= self.refusals.images_through:
            return UserMessage(_joined(text, _IMAGE_LEFT_OUT))
        return UserMessage(text if images or text.strip() else _NO_MESSAGE.text, images)


def plain_messages(rows: Sequence[StoredMessage]) -> list[Message]:
    """What was said and done, with no reasoning and nothing filled in between."""
    transcript = Transcript(alternating=False)
    transcript.extend(rows)
    return transcript.messages


def units(rows: Sequence[StoredMessage]) -> list[list[StoredMessage]]:
    """Group each call with its results. A unit is never split."""
    grouped: list[list[StoredMessage]] = []
    for row in rows:
        if row["role"] == "tool" and grouped and grouped[-1][0]["tool_calls"]:
            grouped[-1].append(row)
        else:
            grouped.append([row])
    return grouped


def image_bytes(messages: Iterable[Message]) -> int:
    return sum(len(image.data) for message in messages if isinstance(message, UserMessage) for image in message.images)


def result_limit(model: ModelChoice) -> int:
    """The most characters of one tool result that the model sees: about a sixth of its context."""
    return max(1000, min(40_000, model.context_window // 2))


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))

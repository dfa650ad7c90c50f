"""What the model is sent: the frozen prompt, any summary, and the messages since."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache

from perdure.core.settings.model import ModelChoice
from perdure.core.text import clip
from perdure.llm import tokens
from perdure.llm.field_order import in_required_order
from perdure.llm.prompt import context_note
from perdure.llm.stored_replies import Origin
from perdure.llm.transcript import Refusals, Transcript, image_bytes, result_limit, units
from perdure.llm.types import Message, Request, Tool, ToolResult, UserMessage
from perdure.runtime.process import Runtime
from perdure.schemas.messages import StoredMessage
from perdure.store import messages, sessions
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord

_CACHED_SESSIONS = 64


@dataclass(frozen=True)
class View:
    origin: Origin
    transcript: Transcript
    request: Request
    estimate: int
    image_bytes: int = 0
    last_id: int = 0
    hidden: Sequence[tuple[int, int]] = ()  # the stretches of messages that it leaves out

    def plus(self, rows: list[StoredMessage]) -> "View":
        transcript = self.transcript.copy()
        transcript.extend(rows)
        added = transcript.messages[len(self.transcript.messages) :]
        return replace(
            self,
            transcript=transcript,
            request=replace(self.request, messages=transcript.messages),
            estimate=self.estimate + tokens.in_messages(added),
            image_bytes=self.image_bytes + image_bytes(added),
            last_id=rows[-1]["id"] if rows else self.last_id,
        )

    def tokens(self, session: SessionRecord) -> int:
        """The estimate runs high, and the provider's last count runs one step behind."""
        return max(tokens.likely(self.estimate), session.context_tokens)


class Views:
    """Transcripts as last sent. A step reads only the rows that are new, so a long turn does not slow down."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._cache: LRUCache[tuple[object, ...], View] = LRUCache(_CACHED_SESSIONS)

    async def of(
        self, turn: TurnRecord, session: SessionRecord, model: ModelChoice, refusals: Refusals | None = None
    ) -> View:
        """With `refusals`, as it would be if the model had refused that much."""
        speaker = (model.label, model.protocol, model.base_url, model.return_reasoning)
        refusals = refusals or _refusals_in(session, model)
        key = (session.id, session.revision, session.prompt_key, speaker, refusals)
        view = self._cache.pop(key, None) or await self.opening(turn, session, model, refusals)
        after = max(view.last_id, session.compacted_through)
        rows = await messages.visible(self._runtime.db, session.id, after)
        view = view.plus(rows)
        if all(len(results) == len(first["tool_calls"]) for first, *results in units(rows)[-1:]):
            self._cache[key] = view
        return replace(view, origin=replace(view.origin, model=model))

    async def opening(
        self, turn: TurnRecord, session: SessionRecord, model: ModelChoice, refusals: Refusals | None
    ) -> View:
        """Without the session's own messages."""
        source = session
        borrowed: list[StoredMessage] = []
        if turn.profile.extends and not session.digest:
            source, borrowed = await extended(self._runtime, turn.profile.extends)
        prefix = hashlib.sha256(json.dumps([session.system_prompt, session.tools, source.digest]).encode())
        origin = Origin(model, prefix.hexdigest()[:12])
        transcript = Transcript(origin, refusals or _refusals_in(source, model) or Refusals())
        if source.digest:
            transcript.add(UserMessage(context_note(source.digest)))
        # A review or a branch goes on from its parent's prefix. A sub-agent has its own.
        lineage = session.id if session.kind in ("agent", "batch") else session.root_id
        cache_key = hashlib.sha256(lineage.encode()).hexdigest()[:32]
        tools = [Tool.stored(schema) for schema in session.tools]
        request = Request(session.system_prompt, transcript.messages, tools, cache_key=cache_key)
        view = View(origin, transcript, request, tokens.in_request(request)).plus(borrowed)
        if session.revision:
            hidden = await messages.hidden_stretches(self._runtime.db, session.id, session.compacted_through)
            view = replace(view, hidden=hidden)
        return replace(view, last_id=0)  # it counts only the session's own rows


def _refusals_in(session: SessionRecord, model: ModelChoice) -> Refusals | None:
    stored = session.refusals.get(model.label)
    return Refusals(**stored) if stored else None


async def extended(runtime: Runtime, turn_id: str) -> tuple[SessionRecord, list[StoredMessage]]:
    """The session of a turn that another extends, and its messages up to that turn's end."""
    session = await sessions.get(runtime.db, (await runtime.turn(turn_id)).session_id)
    through = await messages.last_id(runtime.db, turn_id)
    return session, await messages.visible(runtime.db, session.id, session.compacted_through, through)


def window_of(session: SessionRecord, model: ModelChoice) -> int:
    return min(model.context_window, session.learned_window.get(model.label, model.context_window))


def request_for(turn: TurnRecord, view: View, overflows: int) -> Request:
    request = _squeezed(view, overflows)
    # A schema would rule out tool calls, and large models follow the prompt without one.
    if (view.origin.model.is_small or turn.kind == "review") and not request.tools:
        return replace(request, schema=in_required_order(turn.profile.answer_schema))
    return request


def _squeezed(view: View, overflows: int) -> Request:
    """When nothing is left to summarise and the provider still refuses, each try shows less of the tool results."""
    if overflows < 2:
        return view.request
    limit = result_limit(view.origin.model) >> (2 * overflows - 2)

    def shortened(message: Message) -> Message:
        if isinstance(message, ToolResult):
            return replace(message, text=clip(message.text, limit))
        return message

    return replace(view.request, messages=[shortened(message) for message in view.request.messages])

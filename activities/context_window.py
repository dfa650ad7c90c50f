"""What the model is sent, and compaction when that grows too large."""

from collections import OrderedDict
from dataclasses import dataclass, field

from perdure.activities import hooks
from perdure.activities.adapter import adapter
from perdure.core import requests as r
from perdure.core.settings.model import ModelChoice
from perdure.core.text import clip, one_line
from perdure.llm import compaction
from perdure.llm.prompt import context_note
from perdure.llm.transcript import (
    Message,
    Stored,
    estimate_tokens,
    image_bytes,
    provider_of,
    result_limit,
    to_wire,
    units,
)
from perdure.store import commands, events, messages, sessions, turns, usage
from perdure.store.sessions import Session
from perdure.store.turns import Turn
from perdure.tools.planning import render_todo
from perdure.tools.runtime import Runtime

_CACHED_SESSIONS = 64


@dataclass(frozen=True)
class View:
    messages: list[Message] = field(default_factory=list)
    estimate: int = 0
    last_id: int = 0
    call_ids: set[str] = field(default_factory=set)
    image_bytes: int = 0

    def plus(self, more: list[Message], last_id: int = 0) -> "View":
        estimate, images = self.estimate + estimate_tokens(more), self.image_bytes + image_bytes(more)
        return View(self.messages + more, estimate, last_id or self.last_id, self.call_ids, images)

    def tokens(self, session: Session) -> int:
        """The estimate runs high, and the provider's last count runs one step behind."""
        return max(self.estimate * 3 // 4, session.context_tokens)


class Views:
    """Transcripts as last sent. A step reads only the rows that are new, so a long turn does not slow down."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._cache: OrderedDict[tuple[object, ...], View] = OrderedDict()

    async def of(self, turn: Turn, session: Session, model: ModelChoice) -> View:
        key = (session.id, session.revision, session.prompt_key, provider_of(model), model.return_reasoning)
        view = self._cache.pop(key, None) or await self._opening(turn, session, model)
        rows = await messages.visible(self._runtime.db, session.id, max(view.last_id, session.compacted_through))
        view = view.plus(to_wire(rows, model, view.call_ids), rows[-1]["id"] if rows else 0)
        if all(len(results) == len(first["tool_calls"]) for first, *results in units(rows)[-1:]):
            self._cache[key] = view
            if len(self._cache) > _CACHED_SESSIONS:
                self._cache.popitem(last=False)
        return view

    async def _opening(self, turn: Turn, session: Session, model: ModelChoice) -> View:
        view = View(estimate=estimate_tokens(session.tools)).plus(
            [{"role": "system", "content": session.system_prompt}]
        )
        if turn.profile.extends and not session.digest:
            session, rows = await _extended(self._runtime, turn.profile.extends)
            return view.plus(_digest(session) + to_wire(rows, model, view.call_ids))
        return view.plus(_digest(session))


async def _extended(runtime: Runtime, turn_id: str) -> tuple[Session, list[Stored]]:
    session = await sessions.get(runtime.db, (await runtime.turn(turn_id)).session_id)
    through = await messages.last_id(runtime.db, turn_id)
    return session, [*await messages.visible(runtime.db, session.id, session.compacted_through, through)]


def _digest(session: Session) -> list[Message]:
    return [{"role": "user", "content": context_note(session.digest)}] if session.digest else []


def window_of(session: Session, model: ModelChoice) -> int:
    return min(model.context_window, session.learned_window.get(model.label, model.context_window))


def model_of(turn: Turn, index: int) -> ModelChoice:
    choices: list[ModelChoice] = [turn.settings.model, *turn.settings.model.fallbacks]
    return choices[index]


def squeezed(view: View, model: ModelChoice, overflows: int) -> list[Message]:
    """When nothing is left to summarise and the provider still refuses, each try shows less of the tool results."""
    if overflows < 2:
        return view.messages
    limit = result_limit(model) >> (2 * overflows - 2)
    return [m | {"content": clip(m["content"], limit)} if m["role"] == "tool" else m for m in view.messages]


async def removable(runtime: Runtime, turn: Turn, session: Session, model: ModelChoice, force: bool) -> list[Stored]:
    """The messages that compaction would take out of the context."""
    rows: list[Stored] = [*await messages.visible(runtime.db, session.id, session.compacted_through)]
    if turn.profile.extends and not session.digest:
        rows = (await _extended(runtime, turn.profile.extends))[1] + rows
    room = min(window_of(session, model), estimate_tokens(to_wire(rows, model))) if force else window_of(session, model)
    older = compaction.split(rows, model, room // 4)
    borrowed = [row for row in rows if row["session_id"] != session.id]
    return borrowed if len(older) < len(borrowed) else older


async def compact(runtime: Runtime, turn: Turn, model: ModelChoice, force: bool, ref: r.TurnRef | None = None) -> int:
    """Put a digest in place of the session's older messages, and return how many those were."""
    session = await sessions.get(runtime.db, turn.session_id)
    older = await removable(runtime, turn, session, model, force)
    if not older:
        return 0
    await hooks.gather(lambda each: each.before_compaction(runtime, turn, session, older))
    window = window_of(session, model)
    summary, used = await compaction.summarise(runtime.models, model, window, session.digest, older)
    opening = await messages.opening(runtime.db, turn.id)
    parts = [f"A summary of the conversation so far:\n{summary}"]
    if ref and opening and opening["id"] <= older[-1]["id"]:
        parts.append(f"The request that you are working on:\n{clip(turn.text, window // 2)}")
    digest = runtime.secrets.redact("\n\n".join(parts + await _open_work(runtime, session)))
    through = max((row["id"] for row in older if row["session_id"] == session.id), default=0)
    async with runtime.db.transaction() as tx:
        row = await turns.lock(tx, turn.id)
        if ref:
            turns.current(ref, row)
        await usage.record(tx, turn.owner, turn.id, "compaction", model.label, used)
        if await sessions.compact(tx, session, digest, through) and ref:
            await events.notice(tx, turn.id, f"Summarised {len(older)} older messages to make room. They stay stored.")
    return len(older)


async def _open_work(runtime: Runtime, session: Session) -> list[str]:
    parts = [f"Your task list:\n{render_todo(session.todo)}"] if session.todo else []
    running = [row for row in await commands.in_background(runtime.db, session.id) if not row["finished_at"]]
    if running:
        lines = "\n".join(f"{row['id']}: {one_line(row['command'])}" for row in running[-50:])
        parts.append(f"Background commands that you started. Do not start them again:\n{lines}")
    return parts + await hooks.gather(lambda each: each.open_work(runtime, session))


@adapter(r.COMPACT)
async def compact_for_turn(runtime: Runtime, request: r.ModelRequest) -> bool:
    turn = await runtime.turn(request.ref.turn)
    refused = (await turns.progress(runtime.db, turn.id))["overflows"] > 0
    return bool(await compact(runtime, turn, model_of(turn, request.model), refused, request.ref))

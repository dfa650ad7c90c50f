"""Compaction: a summary takes the place of a session's older messages. Without a summary, nothing leaves."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from perdure.agent import context_window, hooks
from perdure.core.errors import PerdureError, SettingsError
from perdure.core.settings import TurnSettings
from perdure.core.settings.model import ModelChoice
from perdure.core.text import clip
from perdure.llm import compaction
from perdure.llm.errors import ContextOverflowError, EmptyReplyError, ModelError, ModelUnavailableError
from perdure.llm.types import Reply, Request
from perdure.runtime import intake
from perdure.runtime.meter import Call
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import with_model
from perdure.schemas.messages import StoredMessage
from perdure.schemas.turns import TurnRef
from perdure.store import compactions, events, messages, sessions, turns
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools.builtin.planning import render_todo
from perdure.workflows.contract import ModelRequest

log = logging.getLogger(__name__)

_PURPOSE = "compaction"
_ON_REQUEST_SECONDS = 600
_MOST_HALVINGS = 3


@dataclass(frozen=True)
class _Writer:
    """Who writes the summary, and how that call is paid for."""

    model: ModelChoice
    ask: Callable[[Request], Awaitable[Reply]]


async def removable(
    runtime: Runtime, turn: TurnRecord, session: SessionRecord, model: ModelChoice, force: bool
) -> list[StoredMessage]:
    """The messages that compaction would take out of the context."""
    rows = await messages.visible(runtime.db, session.id, session.compacted_through)
    if turn.profile.extends and not session.digest:
        rows = (await context_window.extended(runtime, turn.profile.extends))[1] + rows
    room = context_window.window_of(session, model)
    if force:
        room = min(room, compaction.size_of(rows))
    older = compaction.split(rows, room // 4)
    borrowed = [row for row in rows if row["session_id"] != session.id]
    return borrowed if len(older) < len(borrowed) else older


async def compact_for_turn(runtime: Runtime, request: ModelRequest, turn: TurnRecord, model: ModelChoice) -> None:
    """Raises what any model call does. The turn's own model stands in for a cheaper one that stays out of reach."""
    force = (await turns.progress(runtime.db, turn.id)).overflows > 0

    def writer(chosen: ModelChoice) -> _Writer:
        return _Writer(chosen, lambda asked: runtime.meter.for_turn(request.ref, turn, Call(chosen, asked, _PURPOSE)))

    if own := turn.settings.agent.summary_model:
        try:
            cheaper = await runtime.models.describe(with_model(runtime, turn.settings, own).model)
            await _compact(runtime, turn, model, writer(cheaper), force, request.ref)
            return
        except (ModelError, SettingsError) as error:
            if isinstance(error, ModelUnavailableError) and request.waited < turn.settings.model.outage_seconds:
                raise
            await events.notice(runtime.db, turn.id, f"{model.label} writes the summary, after {error}")
    await _compact(runtime, turn, model, writer(model), force, request.ref)


async def compact_on_request(runtime: Runtime, compaction_id: int) -> int:
    """See a user's request through. How it went, well or badly, goes into its row."""
    requested = await compactions.find(runtime.db, compaction_id)
    if not requested or requested.finished_at:
        return 0
    try:
        session = await sessions.get(runtime.db, requested.session_id)
        settings = intake.settings_for(runtime, session.model)
        async with asyncio.timeout(_ON_REQUEST_SECONDS):
            count = await _compact_idle(runtime, await runtime.turn(requested.turn_id), settings)
    except Exception as error:
        is_expected = isinstance(error, PerdureError)
        log.warning("Could not compact %s: %r", requested.session_id, error, exc_info=not is_expected)
        await compactions.finish(runtime.db, compaction_id, 0, str(error) or repr(error))
        return 0
    await compactions.finish(runtime.db, compaction_id, count)
    return count


async def _compact_idle(runtime: Runtime, turn: TurnRecord, settings: TurnSettings) -> int:
    """For an idle session, whose last turn is `turn`. Returns how many messages were summarised."""
    chosen = with_model(runtime, settings, settings.agent.summary_model)
    writer = _Writer(
        await runtime.models.describe(chosen.model),
        lambda asked: runtime.meter.aside(turn.owner, _PURPOSE, chosen, asked, turn.id),
    )
    return await _compact(runtime, turn, await runtime.models.describe(settings.model), writer, force=True, ref=None)


async def _compact(
    runtime: Runtime, turn: TurnRecord, model: ModelChoice, writer: _Writer, force: bool, ref: TurnRef | None
) -> int:
    """Each pass is stored as it is made, so none is paid for twice."""
    session = await sessions.get(runtime.db, turn.session_id)
    older = await removable(runtime, turn, session, model, force)
    if not older:
        return 0
    await hooks.gather(lambda each: each.before_compaction(runtime, turn, session, older))
    window = context_window.window_of(session, model)
    borrowed = sum(row["session_id"] != session.id for row in older)  # they can leave only all at once
    done = 0
    while done < len(older):
        writers_window = context_window.window_of(session, writer.model)
        count = max(len(compaction.first_pass(older[done:], writers_window)), borrowed - done)
        leaving = older[done : done + count]
        summary = await _summary(writer, session.digest, leaving, writers_window, compaction.summary_room(window))
        digest = await _digest(runtime, turn, session, summary, leaving[-1]["id"] if ref else 0, window)
        through = max((row["id"] for row in leaving if row["session_id"] == session.id), default=0)
        async with runtime.db.transaction() as tx:
            if ref:
                turns.require_current(ref, await turns.lock(tx, turn.id))
            if not await sessions.compact(tx, session, digest, through):
                break
            session = await sessions.get(tx, session.id)
        done += count
    if done and ref:
        await events.notice(runtime.db, turn.id, f"Summarised {done} older messages to make room. They stay stored.")
    return done


async def _summary(writer: _Writer, earlier: str, rows: list[StoredMessage], window: int, room: int) -> str:
    for halvings in range(_MOST_HALVINGS + 1):
        try:
            reply = await writer.ask(compaction.request_for(earlier, rows, window >> halvings, room))
            break
        except ContextOverflowError:
            if halvings == _MOST_HALVINGS:
                raise
    if not reply.text.strip() or reply.cut == "content_filter":
        raise EmptyReplyError(f"{writer.model.label} wrote no summary of the older messages.")
    return clip(reply.text.strip(), room * 3 // 2)


async def _digest(
    runtime: Runtime, turn: TurnRecord, session: SessionRecord, summary: str, through: int, window: int
) -> str:
    """The summary, the running turn's request if it leaves with the messages up to `through`, and the open work."""
    parts = [f"A summary of the conversation so far:\n{summary}"]
    opening = await messages.opening_id(runtime.db, turn.id)
    if opening and opening <= through:
        parts.append(f"The request that you are working on:\n{clip(turn.text, window // 2)}")
    if session.todo:
        parts.append(f"Your task list:\n{render_todo(session.todo)}")
    parts += await hooks.gather(lambda each: each.open_work(runtime, session))
    return "\n\n".join(parts)

"""The calls of a script that need only rows: timers, events, questions and notifications."""

import json

from perdure.agent.scripts.launching import add_tool_call
from perdure.core.errors import LimitError
from perdure.core.text import chosen, one_line
from perdure.messaging.roster import Roster
from perdure.scripts import files, results
from perdure.scripts.functions import Ask, Notify, WaitFor
from perdure.store import approvals, calls, events, outbox, script_calls, sessions, signals
from perdure.store.approvals import ApprovalRecord
from perdure.store.database import Transaction
from perdure.store.script_calls import OpenCall, Outcome
from perdure.store.turn_records import TurnRecord
from perdure.tools import watching
from perdure.tools.tool import ToolError

QUESTIONS_AT_ONCE = 20
MAX_NOTIFICATIONS_AN_HOUR = 500
_BEGUN_AT_ONCE = 1_000_000


async def attend(tx: Transaction, turn: TurnRecord, worker_host: str) -> None:
    """Begin those that are queued, and settle those that are over. Call with the turn held."""
    await signals.lock(tx, turn.owner)
    await script_calls.settle_sleeps(tx, turn.id)
    for call in await script_calls.decided_questions(tx, turn.id):
        await _take_answer(tx, turn, call)

    queued = await script_calls.queued_functions(tx, turn.id, ["notify", "wait_for", "ask"])
    if "notify" in queued:
        await notify(tx, turn)
    if "wait_for" in queued:
        for call in await script_calls.queued(tx, turn.id, "wait_for", _BEGUN_AT_ONCE):
            await _begin_wait(tx, turn, call, worker_host)
    if "ask" in queued:
        for call in await script_calls.queued(tx, turn.id, "ask", QUESTIONS_AT_ONCE):
            asked = await add_tool_call(tx, turn, call, "ask", {})
            await _put(tx, turn, call, asked.id)

    for call in await script_calls.stirred_waits(tx, turn.id):
        assert call.subject
        if value := await signals.take(tx, turn.owner, turn.session_id, call.subject):
            await script_calls.settle(tx, turn.id, call.number, Outcome(value))
        elif call.is_due:
            await script_calls.settle(tx, turn.id, call.number, _timeout(f"No event {call.subject!r} came in time."))


async def _begin_wait(tx: Transaction, turn: TurnRecord, call: OpenCall, worker_host: str) -> None:
    session = await sessions.get(tx, turn.session_id)
    name = files.absolute(WaitFor.model_validate_json(call.arguments).name, session.directory)
    try:
        watching.require_right(turn, session, name)
        await files.watch(tx, turn.owner, session.host, name, is_this_host=session.host == worker_host)
    except (LimitError, ToolError) as error:
        await script_calls.settle(tx, turn.id, call.number, results.failure(str(error)))
        return
    await signals.subscribe(tx, turn.session_id, name)
    await script_calls.begin(tx, turn.id, call.number, name)


async def notify(tx: Transaction, turn: TurnRecord) -> None:
    """To whoever follows the workflow, and to the chat that started it or else the user's own."""
    room = MAX_NOTIFICATIONS_AN_HOUR - await script_calls.notified_in_last_hour(tx, turn.id)
    chat = await _chat(tx, turn)
    for place, call in enumerate(await script_calls.queued(tx, turn.id, "notify", _BEGUN_AT_ONCE)):
        outcome = results.failure(f"A workflow may send {MAX_NOTIFICATIONS_AN_HOUR} notifications an hour.")
        if place < room:
            text = Notify.model_validate_json(call.arguments).text
            await events.notice(tx, turn.id, text)
            if chat:
                await outbox.post(tx, turn.owner, *chat, f"notify:{turn.id}.{call.number}", text=text)
            outcome = Outcome("null")
        await script_calls.settle(tx, turn.id, call.number, outcome)


async def _chat(tx: Transaction, turn: TurnRecord) -> tuple[str, str] | None:
    if not turn.settings.gateway.platforms():
        return None
    roster = await Roster.load(tx, turn.owner, turn.settings.gateway)
    session = await sessions.get(tx, turn.session_id)
    named = roster.resolve(turn.owner, turn.profile.extra.deliver or f"session:{session.root_id}")
    return named or next(iter(roster.places(turn.owner)), None)


async def _put(tx: Transaction, turn: TurnRecord, call: OpenCall, call_id: str) -> ApprovalRecord:
    """Put the question, or find how it stands."""
    ask = Ask.model_validate_json(call.arguments)
    return await approvals.ask(tx, turn, call_id, "question", ask.question, "", ask.choices, ask.seconds)


async def _take_answer(tx: Transaction, turn: TurnRecord, call: OpenCall) -> None:
    assert call.subject
    asked = await _put(tx, turn, call, call.subject)
    if asked.state == "approved":
        outcome = results.success(chosen(asked.answer, asked.choices))
    elif asked.state == "denied":
        declined = f"The user declined to answer. {asked.answer}".strip()
        outcome = Outcome(json.dumps(declined), "RuntimeError")
    else:
        outcome = _timeout(f"No answer came in time to: {one_line(asked.subject)}")
    await calls.finish(tx, await calls.get(tx, call.subject), ok=not outcome.raises, output=asked.answer)
    await script_calls.settle(tx, turn.id, call.number, outcome)


def _timeout(message: str) -> Outcome:
    return Outcome(json.dumps(message), "TimeoutError")

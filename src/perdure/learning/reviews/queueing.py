"""When turns are reviewed. They wait, and are read together once their session's cost pays for a review."""

from dataclasses import dataclass
from typing import Literal

from perdure.core import settings as config
from perdure.core.errors import SettingsError, UsageError
from perdure.core.settings import TurnSettings
from perdure.core.settings.learning import LearningSettings
from perdure.learning import trace
from perdure.learning.reviews import account, form
from perdure.learning.trace import Trace
from perdure.llm import tokens
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import with_model
from perdure.schemas.submission import Extra, Profile, ReviewOrigin, Submission
from perdure.store import reviews, sessions, turns
from perdure.store.database import Query, Transaction
from perdure.store.reviews import Exchange, QuietSession, Spending
from perdure.store.turn_records import TurnRecord

COST_SHARE = 0.15
_HARD_WORK_STEPS = 8
_OVER_AFTER_SECONDS = 1800
_MOST_TURNS = 30
_MOST_SESSIONS = 20  # at one look, so that a burst's reviews leave room for new messages
_MOST_TOOL_STEPS = 8
_LEAST_STEP_ROOM = 1200
_MOST_STEP_ROOM = 12_000
_LEAST_COST = tokens.in_text(form.INSTRUCTIONS)
_SERVERS_WITH_GRAMMARS = ("local", "ollama")

# If a review starts although the session has not paid for it: never, only if it is the session's first, or always.
Urgency = Literal["paid", "first", "now"]


@dataclass(frozen=True)
class _Batch:
    """The turns of one review."""

    last: TurnRecord
    new_turns: list[str]
    exchanges: list[Exchange]
    trace: Trace
    settings: TurnSettings


def key(turn_id: str) -> str:
    return f"review:{turn_id}"


def is_reviewed(turn: TurnRecord) -> bool:
    allowed = turn.profile.learn and turn.profile.recall and turn.settings.learning.review != "off"
    return allowed and not {"memory", "skills"} <= barred(turn) and turn.kind in ("chat", "job")


def barred(turn: TurnRecord) -> set[str]:
    return {*turn.profile.without, *turn.settings.tools.disabled}


def has_tools(settings: TurnSettings) -> bool:
    return not (settings.model.is_small or settings.learning.review_form)


async def after_turn(runtime: Runtime, tx: Transaction, turn: TurnRecord, found: Trace, is_stopped: bool) -> str | None:
    """Returns the session of a review that is to start now, in the room of the turn."""
    steps = found.steps_of(turn.id)
    is_eventful = len(steps) >= _HARD_WORK_STEPS or any(not step.ok for step in steps)
    if turn.settings.learning.review == "always":
        return None if is_stopped else await _review_alone(runtime, tx, turn)
    if not is_eventful and not any(said.turn_id == turn.id for said in found.said):
        return None  # with nothing said and nothing gone wrong, it can teach nothing

    await reviews.enqueue(tx, turn)
    if len(steps) >= _HARD_WORK_STEPS and not is_stopped:
        return await start(runtime, tx, turn.session_id, "hard work", "paid", wake=False)
    if len(await reviews.lock_waiting(tx, turn.session_id)) >= _MOST_TURNS:
        return await start(runtime, tx, turn.session_id, "the number of turns", "paid", wake=False)
    return None


async def any_due(runtime: Runtime) -> bool:
    return bool(await _quiet_sessions(runtime))


async def start_due(runtime: Runtime) -> int:
    quiet = await _quiet_sessions(runtime)
    for session in quiet:
        async with runtime.db.transaction() as tx:
            if session.is_over:
                await start(runtime, tx, session.id, "the end of the session", "now")
            elif not await start(runtime, tx, session.id, "a pause", "first"):
                await reviews.postpone(tx, session.id)
    return len(quiet)


async def _quiet_sessions(runtime: Runtime) -> list[QuietSession]:
    try:
        learning = config.load(runtime.home).learning
    except SettingsError:
        learning = LearningSettings()  # each new turn reports it
    if learning.review == "off":
        return []
    return await reviews.quiet_sessions(runtime.db, learning.review_after, _OVER_AFTER_SECONDS, _MOST_SESSIONS)


async def start_for(runtime: Runtime, turn: TurnRecord, why: str) -> None:
    """Review a turn without further waiting, with those before it."""
    while await reviews.is_waiting(runtime.db, turn.id):
        async with runtime.db.transaction() as tx:
            await start(runtime, tx, turn.session_id, why, "now")


async def start(
    runtime: Runtime, tx: Transaction, session_id: str, why: str, urgency: Urgency, wake: bool = True
) -> str | None:
    """Queue a review of the session's oldest unreviewed turns. Returns its session, if there is one."""
    waiting = (await reviews.lock_waiting(tx, session_id))[:_MOST_TURNS]
    batch = waiting and await _batch_of(runtime, tx, waiting)
    if not batch:
        await reviews.dequeue(tx, waiting)
        return None

    spending = await reviews.spending(tx, session_id)
    credit = COST_SHARE * spending.on_work - spending.on_reviews
    room = min(3 * int(credit / 2 - _LEAST_COST), _MOST_STEP_ROOM, batch.settings.model.context_window // 2)
    told = account.write(batch.trace, batch.exchanges, batch.new_turns, max(room, _LEAST_STEP_ROOM))
    if not _may_start(urgency, spending, credit, told.text):
        return None

    await reviews.dequeue(tx, batch.new_turns)
    origin = ReviewOrigin(of=batch.last.id, why=why, turns=batch.new_turns, steps=told.steps, is_form=True)
    profile = Profile(instructions=form.INSTRUCTIONS, tools=[], recall=False, max_steps=1, extra=Extra(review=origin))
    if not has_tools(batch.settings) or batch.settings.model.provider in _SERVERS_WITH_GRAMMARS:
        profile.answer_schema = form.schema(batch.trace, origin, [each.number for each in batch.exchanges])
    return await _queue(tx, batch.last, batch.settings, f"{form.OPENING}\n\n{told.text}", profile, wake)


def _may_start(urgency: Urgency, spending: Spending, credit: float, text: str) -> bool:
    if urgency == "now" or (urgency == "first" and not spending.reviews):
        return True
    # Enough must be left for the review at the session's end, which does not wait.
    return credit >= 2 * _LEAST_COST + tokens.in_text(text)


async def _batch_of(runtime: Runtime, db: Query, waiting: list[str]) -> _Batch | None:
    """As many of the turns as the model can read. None if all were undone."""
    first = await turns.get(db, waiting[0])
    newest = await turns.get(db, waiting[-1])
    settings = _settings_for(runtime, newest)
    room = settings.model.context_window
    exchanges: list[Exchange] = []
    for exchange in await reviews.exchanges(db, first.session_id, first.number, newest.number):
        room -= min(len(exchange.text), account.LONGEST_MESSAGE)
        if room < 0 and any(each.id in waiting for each in exchanges):
            break
        exchanges.append(exchange)
    shown = [each.id for each in exchanges if each.id in waiting]
    if not shown:
        return None
    last = await turns.get(db, shown[-1])
    return _Batch(last, waiting[: waiting.index(last.id) + 1], exchanges, await trace.read(db, last), settings)


def _settings_for(runtime: Runtime, turn: TurnRecord) -> TurnSettings:
    try:
        return with_model(runtime, turn.settings, turn.settings.learning.review_model)
    except UsageError:  # the review's own model has lost its key, and the turn's has seen it all anyway
        return turn.settings


async def _review_alone(runtime: Runtime, tx: Transaction, turn: TurnRecord) -> str | None:
    """With the tools, and after the turn's own prompt and transcript, which the provider has cached."""
    settings = _settings_for(runtime, turn)
    session = await sessions.get(tx, turn.session_id)
    offered = {"memory", "skill_manage"} & {each["function"]["name"] for each in session.tools}
    if not (offered and has_tools(settings)):
        await reviews.enqueue(tx, turn)
        return await start(runtime, tx, turn.session_id, "the settings", "now", wake=False)
    profile = _profile_with_tools(ReviewOrigin(of=turn.id, why="the settings", turns=[turn.id]))
    profile.extends = turn.id
    return await _queue(tx, turn, settings, form.for_tools_alone("the settings", turn.number - 1), profile, wake=False)


async def follow_up(
    tx: Transaction, review: TurnRecord, origin: ReviewOrigin, findings: str, skills: list[str]
) -> None:
    """A second turn of the review, with the tools, for what its form could not do. It is shown the `skills`."""
    profile = _profile_with_tools(origin.model_copy(update={"is_form": False}))
    profile.instructions = form.ROLE
    profile.extra.skills = skills
    profile.without += review.profile.without
    text = f"{findings}\n\n{form.for_follow_up(origin.why)}".lstrip()
    submission = Submission(text=text, profile=profile, environment=review.environment, source="review")
    await turns.add(tx, await sessions.get(tx, review.session_id), submission, review.settings, paid_by=review)


def _profile_with_tools(origin: ReviewOrigin) -> Profile:
    return Profile(
        tools=["memory", "skills"],
        without=["skill_run", "catalog"],
        risky="deny",
        attended=False,
        max_steps=_MOST_TOOL_STEPS,
        extra=Extra(review=origin),
    )


async def _queue(
    tx: Transaction, turn: TurnRecord, settings: TurnSettings, text: str, profile: Profile, wake: bool
) -> str:
    is_first = not await turns.with_key(tx, turn.owner, key(turn.id))
    profile.attended = False
    profile.without += turn.profile.without
    parent = await sessions.get(tx, turn.session_id)
    session = await sessions.create(tx, turn.owner, parent=parent, kind="review", title=f"Review of {turn.id}")
    submission = Submission(text=text, profile=profile, environment=turn.environment, source="review")
    if is_first:
        submission.key = key(turn.id)
    await turns.add(tx, session, submission, settings, wake=wake, paid_by=turn)
    return session.id

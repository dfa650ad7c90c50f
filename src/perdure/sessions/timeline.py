"""What a session or a turn did, step by step."""

from collections import defaultdict
from dataclasses import dataclass

from perdure.schemas.sessions import Session, SessionTurn
from perdure.schemas.timeline import Overview, Step, Timeline, TodoItem, ToolRun, TurnTimeline, UserWords
from perdure.sessions import following
from perdure.store import events, processes, sessions, timeline, turns
from perdure.store.database import Query
from perdure.store.timeline import Words

LATEST = 2**31 - 1
_INHERITED_MESSAGES = 50
_NOTICES = 10
_LAST_STEPS = 5


@dataclass(frozen=True)
class Detail:
    """How much of a turn to read."""

    steps: int
    before: int = LATEST
    calls_a_step: int = 100


async def of_session(db: Query, owner: str, session_id: str, before: int, limit: int, detail: Detail) -> Timeline:
    """Its latest turns with a number below `before`."""
    session = await sessions.get(db, session_id, owner)
    numbers = await timeline.turn_numbers(db, session_id, before, limit + 1)
    has_earlier = len(numbers) > limit
    listed = [(await turns.of_session(db, session_id, number - 1, 1))[0] for number in reversed(numbers[:limit])]
    return Timeline(
        session=Session.of(session),
        turns=[await _timeline(db, turn, detail) for turn in listed],
        has_earlier_turns=has_earlier,
        inherited=[] if has_earlier else await timeline.inherited(db, session_id, _INHERITED_MESSAGES),
    )


async def of_turn(db: Query, turn_id: str, detail: Detail) -> TurnTimeline:
    return await _timeline(db, await turns.listed(db, turn_id), detail)


async def overview(db: Query, owner: str, turn_id: str) -> Overview:
    turn = await following.answering(db, owner, turn_id)
    resume_after = await timeline.resume_after(db, turn.id)  # first, so that a reader misses no step
    found = await of_turn(db, turn.id, Detail(_LAST_STEPS, calls_a_step=10))
    session = await sessions.get(db, turn.session_id)
    return Overview(
        process=await processes.of_turn(db, turn.id),
        usage=found.usage,
        todo=[TodoItem.model_validate(item) for item in session.todo],
        last_steps=found.steps,
        resume_after=resume_after,
    )


async def _timeline(db: Query, turn: SessionTurn, detail: Detail) -> TurnTimeline:
    numbers = await timeline.step_numbers(db, turn.turn, detail.before, detail.steps + 1)
    has_earlier = len(numbers) > detail.steps
    wanted = range(numbers[-1] + 1 if has_earlier else 0, detail.before)
    words = await timeline.words(db, turn.turn, wanted)
    opening = next((each for each in words if (each.step, each.position, each.role) == (0, 0, "user")), None)
    lineage = await timeline.lineage(db, turn.turn)
    return TurnTimeline.of(
        turn,
        kind=lineage.kind,
        parent=lineage.parent,
        agents=lineage.agents,
        opening=opening and _user_words(opening),
        is_undone=bool(opening and opening.hidden),
        steps=await _steps(db, turn.turn, wanted, [each for each in words if each is not opening], detail),
        has_earlier_steps=has_earlier,
        notices=await events.notices(db, turn.turn, _NOTICES),
    )


async def _steps(db: Query, turn_id: str, wanted: range, words: list[Words], detail: Detail) -> list[Step]:
    steps: defaultdict[int, Step] = defaultdict(lambda: Step(number=0))
    for each in words:
        if each.role == "assistant":
            steps[each.step] = Step.of(steps[each.step], text=each.text)
        elif each.step in wanted and (each.text or each.images):
            steps[each.step].steering.append(_user_words(each))
    for call in await timeline.model_calls(db, turn_id, wanted):
        steps[call.step].model_calls.append(call)
    for run in await timeline.tool_runs(db, turn_id, wanted, detail.calls_a_step):
        calls = steps[run.step].tool_calls
        calls.append(_with_its_start(run, calls))
    return [Step.of(step, number=number) for number, step in sorted(steps.items())]


def _with_its_start(run: ToolRun, earlier: list[ToolRun]) -> ToolRun:
    """A reply's calls are stored together, and most begin when the one before has ended."""
    if run.made_by or not earlier or not earlier[-1].finished_at:
        return run
    ended = earlier[-1].finished_at
    ran_side_by_side = run.finished_at and run.finished_at < ended
    return run if ran_side_by_side else ToolRun.of(run, started_at=ended)


def _user_words(words: Words) -> UserWords:
    return UserWords(message=words.message, text=words.text, images=words.images)

"""From a test's cases to its report and its verdict. Nothing here reads or writes."""

from collections.abc import Sequence
from typing import Literal

from perdure.core.usage import dollars
from perdure.schemas.replays import Replay, ReplayedTurn, SideFigures, SkillTest, SkippedTurn, Verdict
from perdure.store.skill_tests import Case, SkillTestRecord, StoredReplay


def report(test: SkillTestRecord, cases: Sequence[Case]) -> SkillTest:
    replayed = [_replayed(case) for case in cases if not case.skipped and not case.next_side]
    new = _summed(test.version, [turn.with_version for turn in replayed])
    old = _summed(test.baseline, [turn.without_version for turn in replayed])
    status: Literal["running", "completed", "failed"] = "running"
    if test.error:
        status = "failed"
    elif test.finished_at:
        status = "completed"
    return SkillTest.of(
        test,
        skill=test.name,
        status=status,
        verdict=verdict(new, old),
        with_version=new,
        without_version=old,
        replayed=replayed,
        skipped=[SkippedTurn(turn=case.turn_id, reason=case.skipped) for case in cases if case.skipped],
        remaining=sum(bool(case.next_side) for case in cases),
        cost=spent(cases),
    )


def spent(cases: Sequence[Case]) -> float:
    replays = [replay for case in cases for replay in (case.with_version, case.without_version) if replay]
    return sum(replay.cost or 0 for replay in replays)


def verdict(new: SideFigures, old: SideFigures) -> Verdict:
    """Successes decide, and then how many of them needed a way round the skill."""
    if not new.successes and not old.successes:
        return "unknown"
    new_rank = (new.successes, -new.worked_around)
    old_rank = (old.successes, -old.worked_around)
    if new_rank == old_rank:
        return "same"
    return "better" if new_rank > old_rank else "worse"


def in_words(test: SkillTest) -> str:
    turns = "1 past turn" if len(test.replayed) == 1 else f"{len(test.replayed)} past turns"
    return f"Replayed on {turns}: {_side_in_words(test.with_version)}; {_side_in_words(test.without_version)}."


def _side_in_words(side: SideFigures) -> str:
    text = f"{side.label} succeeded in {side.successes}"
    if side.worked_around:
        text += f", {side.worked_around} of them after a failed command"
    if side.cost is None:
        return f"{text} ({side.steps_in_words})"
    return f"{text} ({side.steps_in_words}, {dollars(side.cost)})"


def _replayed(case: Case) -> ReplayedTurn:
    """If neither side brings the past result about, it may differ each time, and the same commands must do."""
    new = case.with_version
    old = case.without_version
    assert new and old
    by_commands = not (new.success or old.success) and (new.same_commands or old.same_commands)
    return ReplayedTurn.of(
        case,
        turn=case.turn_id,
        judge="commands" if by_commands else case.judge,
        with_version=_public(new, by_commands),
        without_version=_public(old, by_commands),
    )


def _public(replay: StoredReplay, by_commands: bool) -> Replay:
    if by_commands and replay.same_commands:
        return Replay.of(replay, success=True, why="It ran the same commands as the past turn, with another result.")
    return Replay.of(replay, worked_around=replay.worked_around and replay.success)


def _summed(version: int | None, replays: list[Replay]) -> SideFigures:
    costs = [replay.cost for replay in replays if replay.cost is not None]
    return SideFigures(
        version=version,
        turns=len(replays),
        successes=sum(replay.success for replay in replays),
        worked_around=sum(replay.worked_around for replay in replays),
        steps=sum(replay.steps for replay in replays),
        tokens=sum(replay.tokens for replay in replays),
        cost=sum(costs) if costs else None,
    )

"""How skills fare. A success comes from an exit code or a checker. A review can only find a failure."""

from collections.abc import Sequence

from perdure.learning import wording
from perdure.learning.changes import Author
from perdure.learning.skills import library
from perdure.learning.trace import Step, Trace, asks_for_help
from perdure.schemas.skills import Judge
from perdure.store import changes, skills
from perdure.store.database import Transaction
from perdure.store.reviews import Exchange
from perdure.store.skill_records import AGENTS, SkillContent, UseRecord
from perdure.store.turn_records import TurnRecord

_EDITS = ("write_file", "patch")
_AS_WRITTEN = 0.5


async def from_trace(tx: Transaction, turn: TurnRecord, trace: Trace) -> None:
    for use in await skills.uses_in(tx, turn.id):
        ok = verdict(trace.steps_of(turn.id), use.name, use.body)
        if ok is not None:
            await _judge(tx, turn, use, ok, "exit_code")


async def from_review(tx: Transaction, turn: TurnRecord, exchanges: Sequence[Exchange], failed: Sequence[int]) -> None:
    """`failed` has the numbers of turns. In the turn after one, the user gave the answer, which is not the skill's."""
    was_corrected = False
    for exchange in exchanges:
        for use in await skills.uses_in(tx, exchange.id):
            if exchange.number in failed:
                await _judge(tx, turn, use, False, "correction")
            elif was_corrected:
                await skills.withdraw_success(tx, use.id)
        was_corrected = exchange.number in failed


async def from_checker(tx: Transaction, turn: TurnRecord, ok: bool) -> None:
    for use in await skills.uses_in(tx, turn.id):
        await _judge(tx, turn, use, ok, "checker")


def verdict(steps: Sequence[Step], name: str, body: str) -> bool | None:
    """What a turn's steps say of a skill, if anything. One that the model had to work around has failed."""
    own = [step for step in steps if step.exit_code is not None and _follows(step, name, body)]
    if not own:
        return None
    if not own[-1].succeeded:
        return False
    failures = [step for step in own if not step.succeeded and _is_as_written(step, body)]
    if not failures:
        return True
    if all(_passed_after_an_edit(step, steps) for step in failures):
        return None  # as with a test, the fault may have been in the files
    return False


def _follows(step: Step, name: str, body: str) -> bool:
    if step.command:
        return wording.quotes(body, step.program) and not asks_for_help(step)
    return step.arguments.get("name") == name


def _is_as_written(step: Step, body: str) -> bool:
    """Values differ from use to use, so half of the command's words are enough."""
    return not step.command or any(wording.share(step.bare_command, line) >= _AS_WRITTEN for line in body.splitlines())


def _passed_after_an_edit(failure: Step, steps: Sequence[Step]) -> bool:
    later = steps[steps.index(failure) + 1 :]
    edited = next((at for at, step in enumerate(later) if step.name in _EDITS), len(later))
    return any(step.succeeded and step.written == failure.written for step in later[edited:])


async def _judge(tx: Transaction, turn: TurnRecord, use: UseRecord, ok: bool, by: Judge) -> None:
    await changes.lock(tx, turn.owner)
    await skills.judge(tx, use.id, ok, by)
    row = await skills.get(tx, use.skill_id)
    if not (turn.profile.learn and row.previous and row.author in AGENTS) or await library.is_pinned_by_user(tx, row):
        return
    last = await library.version_of(tx, row, row.previous)
    if does_worse(row, last, turn.settings.learning.trial_uses) and not await library.was_restored_by_user(tx, row):
        reason = " ".join(
            f"Version {each.version} succeeded {each.successes} of {each.judged} times." for each in (row, last)
        )
        await library.roll_back(tx, Author(turn.owner, "trial", turn.id), row, None, reason)


def does_worse(new: SkillContent, last: SkillContent, least_uses: int) -> bool:
    """The last version's rate is drawn towards a half, so that one lucky use does not set the bar at 100%."""
    if new.judged < least_uses or not last.judged:
        return False
    bar = min(last.successes / last.judged, (last.successes + 1) / (last.judged + 2))
    return new.successes / new.judged < bar

"""How skills fare. An outcome comes from an exit code, a correction or a checker, never from the model's say-so."""

from perdure.learning import wording
from perdure.learning.changes import Author
from perdure.learning.skills import library
from perdure.learning.trace import Step, Trace
from perdure.schemas.skills import Judge
from perdure.store import changes, skills
from perdure.store.database import Transaction
from perdure.store.skill_records import AGENTS, SkillContent, UseRecord
from perdure.store.turn_records import TurnRecord


async def from_trace(tx: Transaction, turn: TurnRecord, trace: Trace) -> None:
    if corrected := trace.correction():
        # The user gave the answer, so this turn's success is not the skill's.
        wrong = [corrected[0], *corrected[1]][-2].turn_id
        return await judge(tx, turn, [(use, False) for use in await skills.uses_in(tx, wrong)], "correction")
    verdicts = []
    for use in await skills.uses_in(tx, turn.id):
        own = [step for step in trace.steps_of(turn.id) if step.exit_code is not None and _follows(step, use)]
        verdicts += [(use, step.succeeded) for step in own[-1:]]
    return await judge(tx, turn, verdicts, "exit_code")


async def from_checker(tx: Transaction, turn: TurnRecord, ok: bool) -> None:
    await judge(tx, turn, [(use, ok) for use in await skills.uses_in(tx, turn.id)], "checker")


def _follows(step: Step, use: UseRecord) -> bool:
    if step.command:
        return wording.quotes(use.body, step.program)
    return step.arguments.get("name") == use.name


async def judge(tx: Transaction, turn: TurnRecord, verdicts: list[tuple[UseRecord, bool]], by: Judge) -> None:
    for use, ok in verdicts:
        await changes.lock(tx, turn.owner)
        await skills.judge(tx, use.id, ok, by)
        row = await skills.get(tx, use.skill_id)
        if not (turn.profile.learn and row.previous and row.author in AGENTS and not row.pinned):
            continue
        last = await library.version_of(tx, row, row.previous)
        if does_worse(row, last, turn.settings.learning.trial_uses):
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

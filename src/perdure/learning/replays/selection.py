"""Which past turns can be replayed, how each is judged, and why the others cannot."""

from dataclasses import dataclass

from perdure.core.settings.backends import LocalBackend
from perdure.learning import trace
from perdure.learning.replays import judging
from perdure.learning.replays.judging import Work
from perdure.schemas.replays import ReplayJudge
from perdure.store import checkpoints, rewards, skill_tests, skills, turns
from perdure.store.database import Query
from perdure.store.skill_tests import PastTurn
from perdure.store.turn_records import TurnRecord

MOST_LOOKED_AT = 200


@dataclass(frozen=True)
class Choice:
    turn_id: str
    judge: ReplayJudge | None = None
    skipped: str = ""


async def choose(db: Query, skill_ids: list[int], host: str, most: int) -> list[Choice]:
    """The latest turns that can be replayed, and those among them that cannot."""
    choices = []
    for past in await skill_tests.past_turns(db, skill_ids, MOST_LOOKED_AT):
        choices.append(await _choice(db, past, skill_ids, host))
        if sum(not each.skipped for each in choices) == most:
            break
    return choices


async def past_work(db: Query, turn: TurnRecord, skill_ids: list[int]) -> Work:
    """Without its files, which only its checkpoint's store knows."""
    uses = [use for use in await skills.uses_in(db, turn.id) if use.skill_id in skill_ids]
    return await work_of(db, turn, "\n".join(use.body for use in uses))


async def work_of(db: Query, turn: TurnRecord, skill_text: str) -> Work:
    steps = (await trace.read(db, turn)).steps_of(turn.id)
    checked = await rewards.of_turn(db, turn.id)
    return Work(steps, skill_text, reward=checked.reward if checked else None)


async def _choice(db: Query, past: PastTurn, skill_ids: list[int], host: str) -> Choice:
    turn = await turns.get(db, past.id)
    stretches = await checkpoints.of_turn(db, turn.id)
    if obstacle := _obstacle(past, turn, host):
        return Choice(turn.id, skipped=obstacle)
    for stretch in stretches:
        if stretch.problem or stretch.is_open:
            return Choice(turn.id, skipped=f"It has no checkpoint. {stretch.problem}".strip())
    if turn.profile.check:
        return Choice(turn.id, "check")

    use = next(use for use in await skills.uses_in(db, turn.id) if use.skill_id in skill_ids)
    if use.ok is None or past.status != "completed":
        return Choice(turn.id, skipped="It has neither a check nor a clear outcome.")
    if not use.ok and use.judge != "exit_code":
        return Choice(turn.id, skipped="It was found wrong and has no check, so the right result is unknown.")
    changed_files = any(stretch.before != stretch.after for stretch in stretches)
    judge = judging.judge_for(await past_work(db, turn, skill_ids), changed_files, use.ok)
    if not judge:
        return Choice(turn.id, skipped="It has no check, and neither a file nor a command shows its result.")
    return Choice(turn.id, judge)


def _obstacle(past: PastTurn, turn: TurnRecord, host: str) -> str:
    if turn.kind not in ("chat", "job"):
        return "Only the turns of chats and jobs have checkpoints of their own."
    if past.status == "cancelled":
        return "It was stopped."
    if past.is_rewound:
        return "It was taken back."
    if past.was_spoken_to:
        return "You spoke while it ran, which a replay cannot repeat."
    if not isinstance(turn.settings.backend(turn.backend), LocalBackend):
        return f"It ran on the backend {turn.backend}, and only local workspaces are copied."
    if past.host != host:
        return f"Its workspace is on {past.host}."
    if not past.had_checkpoints:
        return "Checkpoints were off when it ran."
    return ""

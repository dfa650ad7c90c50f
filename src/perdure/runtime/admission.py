"""Decides which waiting turns may start. A turn that waits is only a row, so a queue of any length costs nothing.

Two things bound the work. A worker runs at most `stack.max_turns` turns. And only a few may be starting at a time, so a
worker that falls behind takes new ones more slowly, whatever its machine can do.
"""

from collections import Counter
from contextlib import suppress

from perdure.core import settings as config
from perdure.core.errors import SettingsError
from perdure.core.home import Home
from perdure.core.settings.stack import StackSettings
from perdure.runtime.process import Runtime
from perdure.store import admissions, claims
from perdure.store.admissions import Queued, Rank, Share

_STARTING = 4
# An owner's first few turns are urgent: they may use a reserve that no burst can fill.
_URGENT_TURNS = 3
_RESERVE = 50
_CONSIDERED = 100


def stack_settings(home: Home) -> StackSettings:
    """A typo in config.toml must not stop work that was accepted."""
    with suppress(SettingsError):
        return config.load(home).stack
    return StackSettings()


async def admit(runtime: Runtime) -> tuple[list[Queued], bool]:
    """The turns that may now start, and whether others go on waiting."""
    queue = await admissions.queued(runtime.db, _CONSIDERED)
    if not queue:
        return [], False
    async with runtime.db.transaction() as tx:
        await admissions.lock(tx)
        workers = max(1, await claims.count_workers(tx))
        picked = choose(queue, await admissions.shares(tx), stack_settings(runtime.home).max_turns, workers)
        admitted = await admissions.admit(tx, [turn.id for turn in picked])
    return [turn for turn in picked if turn.id in admitted], len(admitted) < len(queue)


async def must_wait(runtime: Runtime, member_id: str) -> bool:
    """A fan-out starts its members itself. They join the queue only once a worker's room is a quarter taken."""
    is_parked = await admissions.park_if_busy(runtime.db, member_id, stack_settings(runtime.home).max_turns // 4)
    if is_parked:
        await admissions.request(runtime.db)
    return is_parked


def choose(queue: list[Queued], shares: list[Share], max_turns: int, workers: int) -> list[Queued]:
    """Urgent turns go first, then those of the owner who has fewest running. Within an owner, rank and age decide."""
    running = Counter({(share.owner, share.rank): share.running for share in shares})
    starting = sum(share.starting for share in shares)

    def running_for(owner: str, down_to: Rank) -> int:
        return sum(running[owner, rank] for rank in Rank if rank <= down_to)

    def is_urgent(turn: Queued) -> bool:
        return running_for(turn.owner, turn.rank) < min(_URGENT_TURNS, max_turns)

    def order(turn: Queued) -> tuple[int, int, Rank, float]:
        urgency = turn.rank if is_urgent(turn) else len(Rank)
        return urgency, running_for(turn.owner, Rank.BACKGROUND), turn.rank, turn.created_at.timestamp()

    left = list(queue)
    picked = []
    while left:
        turn = min(left, key=order)
        reserve = _RESERVE if is_urgent(turn) else 0
        if running.total() >= max_turns * workers + reserve or starting >= _STARTING * workers + reserve:
            break
        left.remove(turn)
        picked.append(turn)
        running[turn.owner, turn.rank] += 1
        starting += 1
    return picked

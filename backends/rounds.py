"""Follows all the commands on one machine with one poll, so that a hundred of them cost about as much as one."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass

from perdure.backends.runner import Look, Pauses, Progress, Runner

_GATHER_SECONDS = 0.01  # for those that the last round has just answered to come back
_MOST_IN_A_ROUND = 200  # their paths are arguments, of which a cloud takes 64 KB


@dataclass(frozen=True)
class _Asked:
    runner: Runner
    look: Look
    answer: asyncio.Future[Progress]


_WAITING: dict[Hashable, list[_Asked]] = {}
_POLLING: set[asyncio.Task[None]] = set()


async def poll(runner: Runner, look: Look, wait: Pauses) -> Progress:
    """Like `Runner.poll`, in the next round of those that wait on the same machine with the same pauses."""
    key = (runner.sandbox.machine, wait)
    if key not in _WAITING:
        _WAITING[key] = []
        polling = asyncio.create_task(_make_rounds(key, wait))
        _POLLING.add(polling)
        polling.add_done_callback(_POLLING.discard)
    asked = _Asked(runner, look, asyncio.get_running_loop().create_future())
    _WAITING[key].append(asked)
    return await asked.answer


async def _make_rounds(key: Hashable, wait: Pauses) -> None:
    try:
        while True:
            await asyncio.sleep(_GATHER_SECONDS)
            waiting = [asked for asked in _WAITING[key] if not asked.answer.done()]
            if not waiting:
                return
            _WAITING[key] = waiting[_MOST_IN_A_ROUND:]
            await _answer(waiting[:_MOST_IN_A_ROUND], wait)
    finally:
        del _WAITING[key]


async def _answer(members: list[_Asked], wait: Pauses) -> None:
    try:
        found = await members[0].runner.poll_all([asked.look for asked in members], wait)
    except Exception as error:
        for asked in members:
            if not asked.answer.done():
                asked.answer.set_exception(error)
        return
    for asked, progress in zip(members, found, strict=True):
        if not asked.answer.done():
            asked.answer.set_result(progress)

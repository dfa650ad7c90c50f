"""Signals, webhooks, changed files and finished jobs all become events here, which start jobs and wake scripts."""

import asyncio
import time

from perdure.core.markers import FILE_EVENT, JOB_EVENT
from perdure.jobs import runs
from perdure.runtime.process import Runtime
from perdure.schemas.submission import JobOrigin
from perdure.schemas.workflows import NewSignal, Signal
from perdure.scripts import events, files
from perdure.store import jobs, signals, watched_files
from perdure.store.database import Transaction
from perdure.store.turn_records import TurnProgress, TurnRecord

# A file that is being written is left until it has been still for a moment, or has kept changing for long.
_STILL_SECONDS = 1
_PATIENCE_SECONDS = 30


async def emit(runtime: Runtime, tx: Transaction, owner: str, signal: NewSignal) -> Signal:
    """The event and the runs that it starts are stored together, so it counts once."""
    listening = [] if signal.workflow else await jobs.listening(tx, owner, signal.name)
    sent = await events.send(tx, owner, signal, [job.id for job in listening])
    if sent.duplicate:
        return sent
    event = runs.Event(signal.name, signal.value)
    started = [job.id for job in listening if await runs.fire_for(runtime, tx, job, event)]
    return Signal.of(sent, jobs=started)


async def job_has_ended(
    runtime: Runtime, tx: Transaction, turn: TurnRecord, job: JobOrigin, outcome: TurnProgress
) -> None:
    job_name = await jobs.name_of(tx, job.id) or job.name  # it may have been renamed during the run
    name = JOB_EVENT + job_name
    if await signals.is_heard(tx, turn.owner, name):
        value = {"job": job_name, "status": outcome.status, "reply": outcome.reply, "error": outcome.error}
        await emit(runtime, tx, turn.owner, NewSignal(name=name, value=value, key=f"ended:{turn.id}"))


class FileWatcher:
    """It compares with a row, so a change that was made while the stack was down counts too."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._changing_since: dict[tuple[str, str], float] = {}

    async def look(self) -> None:
        db = self._runtime.db
        watched = await watched_files.on_host(db, self._runtime.host)
        if not watched:
            return
        await watched_files.remove_unheard(db)
        looks = await asyncio.to_thread(lambda: [files.look_at(each.path) for each in watched])
        for file, look in zip(watched, looks, strict=True):
            if look.stamp == file.stamp or not self._has_settled((file.owner, file.path), look):
                continue
            signal = NewSignal(name=FILE_EVENT + file.path, value={"path": file.path, "exists": bool(look.stamp)})
            async with db.transaction() as tx:
                is_first_to_see = await watched_files.restamp(tx, file, look.stamp)
                is_change = is_first_to_see and files.has_changed(file.stamp, look)
                if is_change and await signals.is_heard(tx, file.owner, signal.name):
                    await emit(self._runtime, tx, file.owner, signal)

    def _has_settled(self, file: tuple[str, str], look: files.Look) -> bool:
        now = time.time()
        since = self._changing_since.setdefault(file, now)
        if now - look.changed_at < _STILL_SECONDS and now - since < _PATIENCE_SECONDS:
            return False
        del self._changing_since[file]
        return True

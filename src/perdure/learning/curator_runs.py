"""The curator's runs: who is due, and seeing one run through."""

import logging
import time

from perdure.core import settings as config
from perdure.core.errors import PerdureError, UnavailableError
from perdure.learning import curator
from perdure.learning.replays import proving, testing
from perdure.runtime.process import Runtime
from perdure.store import curator as runs
from perdure.store import reconciling
from perdure.store.curator import RunRecord
from perdure.workflows.contract import Child

log = logging.getLogger(__name__)


async def due(runtime: Runtime, add_idle_owners: bool) -> list[str]:
    if add_idle_owners and (settings := config.load(runtime.home)).learning.curator:
        for owner in await runs.idle_owners(runtime.db):
            await runs.add(runtime.db, owner, settings)
    return await runs.unfinished(runtime.db)


async def request(runtime: Runtime, owner: str, dry_run: bool) -> RunRecord:
    run = await runs.add(runtime.db, owner, config.load(runtime.home), dry_run)
    await reconciling.request(runtime.db)
    return run


async def wait_for_end(runtime: Runtime, owner: str, run_id: str, seconds: float) -> RunRecord:
    deadline = time.monotonic() + seconds
    with runtime.notifications.subscribe(runs.topic(run_id)) as ending:
        while True:
            run = await runs.get(runtime.db, run_id, owner)
            if run.finished_at or time.monotonic() >= deadline:
                return run
            await ending.wait(1)


async def perform(runtime: Runtime, run_id: str) -> int:
    """Returns how many changes it made. A failure ends the run, and goes into its report."""
    run = await runs.get(runtime.db, run_id)
    if run.finished_at or run.tidied:
        return 0
    try:
        duplicates = await curator.compare(runtime, run)
        async with runtime.db.transaction() as tx:
            return await curator.run(tx, run_id, duplicates)
    except UnavailableError:
        raise
    except Exception as error:
        await _finish(runtime, run, f"The run failed, and tidied nothing. {_problem(run, error)}")
        return 0


async def next_test(runtime: Runtime, run_id: str) -> Child | None:
    """A run that has tidied ends once it has none. One whose replays fail still tidies, and then says so."""
    run = await runs.get(runtime.db, run_id)
    if run.finished_at:
        return None
    failure = None
    try:
        if child := await proving.next_test(runtime, run):
            return child
        if run.tidied:  # so that the report names what kept the earlier tests from starting
            await testing.require_means(runtime, run.settings.learning.replay_budget)
    except UnavailableError:
        raise
    except Exception as error:
        failure = f"The run tidied, but its replays failed. {_problem(run, error)}"
    if run.tidied:
        await _finish(runtime, run, failure)
    return None


def _problem(run: RunRecord, error: Exception) -> str:
    if isinstance(error, PerdureError):
        return str(error)
    log.exception("The curator's run %s failed", run.id)
    return "See `perdure logs worker`."


async def _finish(runtime: Runtime, run: RunRecord, error: str | None) -> None:
    async with runtime.db.transaction() as tx:
        await runs.finish(tx, run.id, [], error)

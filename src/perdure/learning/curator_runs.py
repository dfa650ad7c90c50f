"""The curator's runs: who is due, and seeing one run through."""

import logging
import time

from perdure.core import settings as config
from perdure.core.errors import PerdureError, UnavailableError
from perdure.learning import curator
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import with_model
from perdure.store import curator as runs
from perdure.store import reconciling
from perdure.store.curator import RunRecord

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
    learning = run.settings.learning
    try:
        confirmed = set()
        if learning.curator_model and not run.finished_at:
            chosen = with_model(runtime, run.settings, learning.curator_model)
            confirmed = await curator.confirm_duplicates(runtime.db, runtime.meter, chosen, run.owner)
        async with runtime.db.transaction() as tx:
            return await curator.run(tx, run_id, learning, confirmed)
    except UnavailableError:
        raise
    except Exception as error:
        log.exception("The curator's run %s failed", run_id)
        problem = str(error) if isinstance(error, PerdureError) else "See `perdure logs worker`."
        async with runtime.db.transaction() as tx:
            await runs.finish(tx, run_id, [], f"The run failed, and changed nothing. {problem}")
        return 0

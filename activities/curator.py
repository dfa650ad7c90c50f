"""The curator's two steps: finding who is due, and one owner's run."""

import logging

from perdure.activities.adapter import adapter
from perdure.core import curation as c
from perdure.core import settings as config
from perdure.core.errors import PerdureError, UnavailableError
from perdure.core.requests import Child, Children
from perdure.core.settings import Settings
from perdure.learning import curator
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import with_model
from perdure.store import curator as runs

log = logging.getLogger(__name__)


@adapter(c.DUE_CURATOR_RUNS)
async def due_curator_runs(runtime: Runtime, cause: str) -> Children:
    if cause == c.SCHEDULED and (settings := config.load(runtime.home)).learning.curator:
        for owner in await runs.idle_owners(runtime.db):
            await runs.add(runtime.db, owner, config.snapshot(settings))
    return Children([Child(c.CURATOR, run, "Curate for one owner") for run in await runs.unfinished(runtime.db)])


@adapter(c.CURATE)
async def curate(runtime: Runtime, run_id: str) -> int:
    row = await runs.get(runtime.db, run_id)
    try:
        settings = Settings(**row["settings"])
        confirmed = set()
        if (own := settings.learning.curator_model) and not row["finished_at"]:
            chosen = with_model(runtime, settings, own)
            confirmed = await curator.confirm_duplicates(runtime.db, runtime.meter, chosen, row["owner"])
        async with runtime.db.transaction() as tx:
            return await curator.run(tx, run_id, settings.learning, confirmed)
    except UnavailableError:
        raise
    except Exception as error:
        log.exception("The curator's run %s failed", run_id)
        problem = str(error) if isinstance(error, PerdureError) else "See `perdure logs worker`."
        async with runtime.db.transaction() as tx:
            await runs.finish(tx, run_id, [], f"The run failed, and changed nothing. {problem}")
        return 0

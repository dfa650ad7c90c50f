"""What a worker needs before it takes work: its settings, and a database that is up to date."""

import asyncio
import logging
import os
from contextlib import suppress
from functools import partial

from perdure.core import settings as config
from perdure.core.errors import PerdureError, SettingsError
from perdure.core.home import Home, read_json, write_private
from perdure.core.secrets import Secrets
from perdure.core.settings.stack import TemporalSettings
from perdure.infra import backup, stack
from perdure.runtime.admission import stack_settings
from perdure.store import schema
from perdure.store.database import Database
from perdure.workers.temporal import reach

log = logging.getLogger(__name__)
_HISTORY_DAYS = 7


async def open_database(home: Home) -> Database:
    secrets = Secrets(home)
    url = secrets.get("PERDURE_DATABASE_URL")
    if not url:
        raise SettingsError("A worker needs PERDURE_DATABASE_URL. For the embedded stack, run `perdure up`.")
    db = Database(url, redact=secrets.redact)
    try:
        home.note_start("The worker is waiting for Postgres.")
        await db.wait_until_reachable()
        await db.open()
        await schema.migrate(db, before_change=partial(_back_up, home))
    finally:
        home.note_start("")
    return db


async def _back_up(home: Home, migration: int) -> None:
    home.note_start(stack.MIGRATING)
    if not stack_settings(home).backup_before_migration:
        return
    try:
        saved = await asyncio.to_thread(backup.save_before_migration, home, migration)
    except (PerdureError, OSError) as error:
        cause = " ".join(str(error).split())
        raise SettingsError(
            f"The database was not upgraded, since it could not be backed up first: {cause} "
            "To go on without a backup, run `perdure config set stack.backup_before_migration false`."
        ) from error
    log.info("Saved %s before the database's upgrade", saved)


def temporal_settings(home: Home) -> TemporalSettings:
    """A typo in config.toml must not stop running turns, so the last valid table serves. Each new turn reports it."""
    last = home.run / "temporal.json"
    try:
        table = config.load(home).temporal
    except SettingsError:
        return TemporalSettings.model_validate(read_json(last))
    if table.model_dump(exclude_defaults=True) != read_json(last):
        with suppress(OSError):
            write_private(last, table.model_dump_json(exclude_defaults=True))
    return table


def history_days(home: Home) -> int:
    """How long Temporal is to keep ended workflows, or 0 to leave a server of the user's own as it is."""
    is_ours = bool(home.service("temporal") or os.environ.get("PERDURE_TEMPORAL_IS_OURS"))
    return temporal_settings(home).history_days or (_HISTORY_DAYS if is_ours else 0)


async def check_own_servers(home: Home) -> list[str]:
    """Reach the Postgres and the Temporal that the user has named, as a worker would. Returns which there are."""
    secrets = Secrets(home)
    settings = config.load(home).temporal
    reached = []
    if url := secrets.get("PERDURE_DATABASE_URL"):
        await Database(url).wait_until_reachable(seconds=0)
        reached.append("Postgres")
    if secrets.get("PERDURE_TEMPORAL_ADDRESS") or settings.address:
        await reach(home, settings)
        reached.append("Temporal")
    return reached

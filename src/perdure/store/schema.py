"""Applies the numbered migrations. A released migration is never edited; a change is a new file."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

import psycopg

from perdure.core.errors import SettingsError
from perdure.store.database import Database, Query

BeforeChange = Callable[[int], Awaitable[None]]


def _migrations() -> dict[int, str]:
    entries = (entry for entry in files("perdure.store").joinpath("migrations").iterdir())
    return {int(e.name.split("_")[0]): e.read_text(encoding="utf-8") for e in entries if e.name.endswith(".sql")}


async def migrate(db: Database, before_change: BeforeChange | None = None) -> None:
    """Bring the schema up to date, all or nothing, with other workers kept waiting.

    If an earlier version's tables are about to change, `before_change` gets the number of the last migration to come.
    """
    if (encoding := await db.value("SHOW server_encoding")) != "UTF8":
        raise SettingsError(f"The database's encoding is {encoding}. Perdure needs one that was made with UTF8.")
    try:
        await _apply(db, _migrations(), before_change)
    except (psycopg.ProgrammingError, psycopg.errors.ReadOnlySqlTransaction) as error:
        raise SettingsError(
            f"Cannot set up Perdure's tables: {error.diag.message_primary}. "
            "PERDURE_DATABASE_URL must name a writable database that its user owns, and that holds nothing else."
        ) from error


async def _apply(db: Database, known: dict[int, str], before_change: BeforeChange | None) -> None:
    async with db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock(0, 0)")
        await tx.execute(
            "CREATE TABLE IF NOT EXISTS migrations (number integer PRIMARY KEY, at timestamptz DEFAULT now())"
        )
        applied = set(await tx.values("SELECT number FROM migrations"))
        if unknown := applied - set(known):
            raise SettingsError(f"A newer Perdure wrote this database (migration {max(unknown)}). Upgrade Perdure.")
        due = sorted(set(known) - applied)
        if applied and due and before_change:
            await tx.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            await before_change(due[-1])
        for number in due:
            await tx.execute(known[number])
            await tx.insert("migrations", {"number": number})


async def installation_id(db: Query) -> str:
    return str(await db.value("SELECT id FROM installation"))

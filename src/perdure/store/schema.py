"""Applies the numbered migrations. A released migration is never edited; a change is a new file."""

from importlib.resources import files

from perdure.core.errors import SettingsError
from perdure.store.database import Database, Query


def _migrations() -> dict[int, str]:
    entries = (entry for entry in files("perdure.store").joinpath("migrations").iterdir())
    return {int(e.name.split("_")[0]): e.read_text(encoding="utf-8") for e in entries if e.name.endswith(".sql")}


async def migrate(db: Database) -> None:
    """Bring the schema up to date, all or nothing, with other workers kept waiting."""
    known = _migrations()
    async with db.transaction() as tx:
        await tx.all("SELECT pg_advisory_xact_lock(0, 0)")
        await tx.all("CREATE TABLE IF NOT EXISTS migrations (number integer PRIMARY KEY, at timestamptz DEFAULT now())")
        applied = {row["number"] for row in await tx.all("SELECT number FROM migrations")}
        if unknown := applied - set(known):
            raise SettingsError(f"A newer Perdure wrote this database (migration {max(unknown)}). Upgrade Perdure.")
        for number in sorted(set(known) - applied):
            await tx.all(known[number])
            await tx.insert("migrations", {"number": number})


async def installation_id(db: Query) -> str:
    return str((await db.one("SELECT id FROM installation"))["id"])

"""Files whose changes are events, each as it was last seen."""

from perdure.schemas.base import Schema
from perdure.store.database import Query, Transaction


class WatchedFile(Schema):
    owner: str
    path: str
    stamp: str


async def add(db: Query, owner: str, path: str, host: str, stamp: str) -> None:
    row = {"owner": owner, "path": path, "host": host, "stamp": stamp}
    await db.insert("watched_files", row, on_conflict="DO NOTHING")


async def count(db: Query, owner: str) -> int:
    return int(await db.value("SELECT count(*) FROM watched_files WHERE owner = %s", [owner]))


async def on_host(db: Query, host: str) -> list[WatchedFile]:
    return await db.records(WatchedFile, "SELECT * FROM watched_files WHERE host = %s", [host])


async def restamp(tx: Transaction, file: WatchedFile, stamp: str) -> bool:
    """Returns False if another worker has seen the change first."""
    sql = "UPDATE watched_files SET stamp = %s WHERE owner = %s AND path = %s AND stamp = %s RETURNING path"
    return await tx.any(sql, [stamp, file.owner, file.path, file.stamp])


async def remove_unheard(db: Query) -> None:
    await db.execute(
        """DELETE FROM watched_files f
           WHERE NOT EXISTS (SELECT FROM jobs j WHERE j.owner = f.owner AND j.event = 'file:' || f.path)
           AND NOT EXISTS (SELECT FROM signal_subscriptions s JOIN turns t ON t.session_id = s.workflow
                           WHERE s.name = 'file:' || f.path AND t.owner = f.owner AND t.finished_at IS NULL)"""
    )

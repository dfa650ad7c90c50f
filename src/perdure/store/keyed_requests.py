"""The answers to requests that must not take effect twice."""

from perdure.store.database import Query, Row


async def claim(db: Query, owner: str, key: str, fingerprint: str) -> Row | None:
    """Take a key, or return the request that has it."""
    values = {"owner": owner, "key": key, "fingerprint": fingerprint}
    while not await db.insert("keyed_requests", values, "DO NOTHING"):
        if row := await db.first("SELECT * FROM keyed_requests WHERE owner = %s AND key = %s", [owner, key]):
            return row
    return None


async def settle(db: Query, owner: str, key: str, answer: bytes) -> None:
    await db.all("UPDATE keyed_requests SET answer = %s WHERE owner = %s AND key = %s", [answer, owner, key])


async def release(db: Query, owner: str, key: str) -> None:
    await db.all("DELETE FROM keyed_requests WHERE owner = %s AND key = %s", [owner, key])


async def expire(db: Query) -> None:
    await db.all("DELETE FROM keyed_requests WHERE created_at < now() - interval '24 hours'")

"""The answers to requests that must not take effect twice."""

from perdure.schemas.base import Schema
from perdure.store.database import Query

_ONE = "owner = %s AND key = %s"


class KeyedRequest(Schema):
    fingerprint: str
    answer: bytes | None


async def claim(db: Query, owner: str, key: str, fingerprint: str) -> KeyedRequest | None:
    """Take a key, or return the request that has it."""
    values = {"owner": owner, "key": key, "fingerprint": fingerprint}
    while not await db.insert("keyed_requests", values, "DO NOTHING"):
        if earlier := await db.find(KeyedRequest, f"SELECT * FROM keyed_requests WHERE {_ONE}", [owner, key]):
            return earlier
    return None


async def settle(db: Query, owner: str, key: str, answer: bytes) -> None:
    await db.execute(f"UPDATE keyed_requests SET answer = %s WHERE {_ONE}", [answer, owner, key])


async def release(db: Query, owner: str, key: str) -> None:
    await db.execute(f"DELETE FROM keyed_requests WHERE {_ONE}", [owner, key])


async def expire(db: Query) -> None:
    await db.execute("DELETE FROM keyed_requests WHERE created_at < now() - interval '24 hours'")

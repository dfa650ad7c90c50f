"""The digest of each file as a session's model last knew it."""

from perdure.store.database import Query

ABSENT = ""
_PUT = """INSERT INTO seen_files AS seen (session_id, path, digest) VALUES (%(session)s, %(path)s, %(digest)s)
          ON CONFLICT (session_id, md5(path)) DO UPDATE SET digest = excluded.digest, told = false"""
_ONE = "session_id = %s AND md5(path) = md5(%s)"


async def digest_of(db: Query, session_id: str, path: str) -> str | None:
    digest: str | None = await db.value(f"SELECT digest FROM seen_files WHERE {_ONE}", [session_id, path])
    return digest


async def named(db: Query, session_id: str, names: list[str], most: int) -> dict[str, str]:
    """The digests, by path, of the files that have one of these names in any folder."""
    rows = await db.all(
        """SELECT path, digest FROM seen_files
           WHERE session_id = %s AND regexp_replace(path, '.*/', '') = ANY(%s) LIMIT %s""",
        [session_id, names, most],
    )
    return {row["path"]: row["digest"] for row in rows}


async def record_read(db: Query, session_id: str, path: str, digest: str, whole: bool) -> None:
    """Reading a part may miss a change, so it replaces a digest only once the model has been told of one."""
    values = {"session": session_id, "path": path, "digest": digest, "whole": whole}
    await db.execute(f"{_PUT} WHERE %(whole)s OR seen.told", values)


async def record_change(db: Query, session_id: str, path: str, before: str, after: str) -> None:
    """A change on top of content that the model has not seen leaves the file unseen."""
    values = {"session": session_id, "path": path, "digest": after, "before": before, "absent": ABSENT}
    await db.execute(f"{_PUT} WHERE %(before)s IN (seen.digest, %(absent)s)", values)


async def mark_told(db: Query, session_id: str, path: str) -> None:
    await db.execute(f"UPDATE seen_files SET told = true WHERE {_ONE}", [session_id, path])


async def record_move(db: Query, session_id: str, source: str, target: str) -> None:
    """Of a file, or of a folder with all that is in it."""
    await db.execute(
        """WITH moved AS (
               DELETE FROM seen_files WHERE session_id = %(session)s AND starts_with(path || '/', %(source)s || '/')
               RETURNING %(target)s || substr(path, length(%(source)s) + 1) AS path, digest)
           INSERT INTO seen_files (session_id, path, digest) SELECT %(session)s, path, digest FROM moved
           ON CONFLICT (session_id, md5(path)) DO UPDATE SET digest = excluded.digest, told = false""",
        {"session": session_id, "source": source, "target": target},
    )


async def copy(db: Query, session_id: str, to_session_id: str) -> None:
    sql = "INSERT INTO seen_files SELECT %s, path, digest FROM seen_files WHERE session_id = %s"
    await db.execute(sql, [to_session_id, session_id])

"""What takes room in the database, and the removal of details that are past their time."""

from perdure.schemas.usage import Space
from perdure.store.database import Query

_PARTS = {
    "conversations": ["sessions", "turns", "messages", "past_prompts"],
    "tool results": ["tool_calls", "commands"],
    "undo copies": ["edits"],
    "events": ["events"],
}
_OLD = "now() - make_interval(days => %(days)s)"
_EDIT_BYTES = """coalesce(pg_column_size(before), 0) + coalesce(pg_column_size(after), 0)
    + pg_column_size(olds) + pg_column_size(news)"""
_KEPT_CHARACTERS = 20_000  # from each end of a result


async def used(db: Query) -> Space:
    sql = "SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest(%s::text[]) name"
    parts = {part: await db.value(sql, [tables]) for part, tables in _PARTS.items()}
    return Space(database=await db.value("SELECT pg_database_size(current_database())"), parts=parts)


async def prune_details(db: Query, days: int) -> None:
    """Messages stay whole, as the model saw them, and so does each turn's outcome."""
    ended = f"SELECT id FROM turns WHERE finished_at < {_OLD}"
    given = {"days": days, "kept": _KEPT_CHARACTERS}
    await db.execute(f"DELETE FROM events WHERE kind NOT IN ('end', 'merged') AND turn_id IN ({ended})", given)
    await db.execute(f"DELETE FROM past_prompts WHERE replaced_at < {_OLD}", given)
    await db.execute(f"DELETE FROM edits e USING tool_calls c WHERE c.id = e.call_id AND c.finished_at < {_OLD}", given)
    await db.execute(
        f"""UPDATE tool_calls SET output = left(output, %(kept)s)
                || E'\\n[The middle was removed to save space.]\\n' || right(output, %(kept)s)
            WHERE finished_at < {_OLD} AND octet_length(output) > 10 * %(kept)s""",
        given,
    )


async def bound_edits(db: Query, most_bytes: int) -> None:
    """Each session keeps its latest changes, up to this size."""
    await db.execute(
        f"""DELETE FROM edits WHERE id IN (
                SELECT id FROM (
                    SELECT id, call_id, sum({_EDIT_BYTES}) OVER (PARTITION BY session_id ORDER BY id DESC) AS so_far
                    FROM edits) sized
                WHERE so_far > %s AND call_id IN (SELECT id FROM tool_calls WHERE ok IS NOT NULL))""",
        [most_bytes],
    )

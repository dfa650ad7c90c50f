"""The sqlite toolset. It runs beside the file, in the sandbox, so locks and write-ahead logs are respected."""

import json
import re
from typing import Annotated

from pydantic import Field

from perdure.tools import paging, programs
from perdure.tools.builtin.files import readable, writable
from perdure.tools.context import ToolContext
from perdure.tools.tool import tool

Sql = Annotated[str, Field(min_length=1, max_length=500_000), "One or more statements, with ? for each parameter."]
Database = Annotated[str, "The database file."]
Parameters = Annotated[list[int | float | str | None] | None, "Values for ? marks."]
_SWEEPING = re.compile(r"\bdrop\b|(^|;)\s*(delete|update)\b(?![^;]*\bwhere\b)", re.I)
_SCHEMA = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite_%' ORDER BY tbl_name, rowid"


async def _run(ctx: ToolContext, path: str, sql: str, parameters: Parameters, write: bool, limit: int) -> str:
    request = {
        "path": path,
        "sql": sql,
        "parameters": parameters or [],
        "write": write,
        "limit": limit,
        "for_script": ctx.in_script,
        "wants_all": paging.wants_all(ctx),
        "most_bytes": paging.SCRIPT_BYTES,
    }
    script = programs.FIND_PYTHON + 'exec "$python" -I -c "$1"'
    return await programs.output(ctx, script, programs.guest("sqlite"), stdin=json.dumps(request).encode())


@tool("sqlite", "read", sandbox=True)
async def sqlite_schema(ctx: ToolContext, path: Database) -> str:
    """Show the tables, indexes and views of a SQLite database."""
    real = await readable(ctx, path)
    output = await _run(ctx, real, _SCHEMA, None, write=False, limit=100_000)
    statements = []
    for row in output.split("\n")[1:-1]:  # between the column names and the closing line
        if row.endswith('"]'):
            statements.append(f"{json.loads(row)[0]};")
        else:
            statements.append(row)
    return "\n".join(statements) or "No tables."


@tool("sqlite", "read", sandbox=True, slow=True)
async def sqlite_query(
    ctx: ToolContext,
    path: Database,
    sql: Sql,
    parameters: Parameters = None,
    limit: Annotated[int, Field(ge=1, le=10_000), "The most rows."] = 200,
) -> str:
    """Query a SQLite database with SQL, read-only. Returns the column names, then one JSON array a row."""
    real = await readable(ctx, path)
    return await _run(ctx, real, sql, parameters, write=False, limit=paging.limit_for(ctx, limit))


@tool("sqlite", "once", sandbox=True)
async def sqlite_execute(ctx: ToolContext, path: Database, sql: Sql, parameters: Parameters = None) -> str:
    """Change or create a SQLite database. The SQL statements run in one transaction, so leave out BEGIN and COMMIT."""
    real = await writable(ctx, await readable(ctx, path))
    if _SWEEPING.search(sql):
        await ctx.require_approval(f"{real}: {sql}", "drops or rewrites a whole table")
    await ctx.begin_once()
    return await _run(ctx, real, sql, parameters, write=True, limit=paging.limit_for(ctx, 200))

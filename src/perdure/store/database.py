"""Connections to Postgres. Every store function takes a `Query`: the pool itself, or one transaction."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

import psycopg
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb
from psycopg_pool import AsyncConnectionPool

from perdure.core.errors import DiskFullError, SettingsError, UnavailableError
from perdure.core.text import storable, storable_json

Row = dict[str, Any]
Parameters = Sequence[Any] | Mapping[str, Any]
Connection = psycopg.AsyncConnection[Row]
CHANNEL = "perdure"
# Reasons for a failed connection that no wait will mend.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba|certificate|not support SSL|invalid \w+ value"
)


def jsonb(value: Any) -> Jsonb:
    return Jsonb(storable_json(value))


def _clean(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    return jsonb(value) if isinstance(value, dict) else value


class Query:
    """Runs SQL. Text parameters are made storable, and dicts become jsonb; wrap a list in `jsonb` yourself."""

    def connection(self) -> AbstractAsyncContextManager[Connection]:
        raise NotImplementedError

    async def all(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        cleaned: Parameters = (
            {name: _clean(value) for name, value in parameters.items()}
            if isinstance(parameters, Mapping)
            else [_clean(value) for value in parameters]
        )
        async with self.connection() as connection:
            cursor = await connection.execute(sql, cleaned or None)
            return await cursor.fetchall() if cursor.rownumber is not None else []

    async def first(self, sql: str, parameters: Parameters = ()) -> Row | None:
        return next(iter(await self.all(sql, parameters)), None)

    async def one(self, sql: str, parameters: Parameters = ()) -> Row:
        return (await self.all(sql, parameters))[0]

    async def insert(
        self, table: str, values: Mapping[str, Any], on_conflict: str = "", back: str = "*", **more: Any
    ) -> Row | None:
        """Insert a row and return `back`, which may use the parameters `more`. Only values may come from input."""
        columns = ", ".join(values)
        places = ", ".join(f"%({name})s" for name in values)
        conflict = f"ON CONFLICT {on_conflict}" if on_conflict else ""
        sql = f"INSERT INTO {table} ({columns}) VALUES ({places}) {conflict} RETURNING {back}"
        return await self.first(sql, {**values, **more})

    async def update(self, table: str, row_id: str | int, values: Mapping[str, Any]) -> None:
        changes = ", ".join(f"{name} = %s" for name in values)
        await self.all(f"UPDATE {table} SET {changes} WHERE id = %s", [*values.values(), row_id])

    async def notify(self, topic: str, data: Any = None) -> None:
        """Tell listeners, when the transaction commits. Topic and data must stay under 8,000 bytes."""
        body = "" if data is None else json.dumps(storable_json(data), ensure_ascii=False)
        await self.all("SELECT pg_notify(%s, %s)", [CHANNEL, f"{topic}\n{body}"])


class Transaction(Query):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def connection(self) -> AbstractAsyncContextManager[Connection]:
        return nullcontext(self._connection)

    def savepoint(self) -> AbstractAsyncContextManager[object]:
        return self._connection.transaction()


class Database(Query):
    def __init__(self, url: str, size: int = 12) -> None:
        self.url = url
        self._pool: AsyncConnectionPool[Connection] = AsyncConnectionPool(
            url,
            min_size=2,
            max_size=size,
            open=False,
            timeout=10,
            max_idle=60,
            # The pool's back-off doubles without bound; giving up early makes the next request try at once.
            reconnect_timeout=2,
            kwargs={"autocommit": True, "row_factory": dict_row, "connect_timeout": 5, "client_encoding": "utf8"},
            configure=_configure,
        )

    async def wait_until_reachable(self, seconds: float = 60) -> None:
        deadline = time.monotonic() + seconds
        while True:
            try:
                await (await psycopg.AsyncConnection.connect(self.url, connect_timeout=5)).close()
            except psycopg.ProgrammingError:
                raise SettingsError("PERDURE_DATABASE_URL is not of the form postgresql://USER@HOST/NAME.") from None
            except psycopg.OperationalError as error:
                refused = _REFUSED.search(str(error))
                if refused or time.monotonic() > deadline:
                    kind = SettingsError if refused else UnavailableError
                    raise kind(f"Cannot connect to Postgres: {str(error).splitlines()[0]}") from None
                await asyncio.sleep(0.1)
            else:
                return

    async def open(self) -> None:
        await self._pool.open()

    async def close(self) -> None:
        await self._pool.close()

    async def discard_broken(self) -> None:
        await self._pool.check()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        try:
            async with self._pool.connection() as connection:
                yield connection
        except psycopg.errors.DiskFull as error:
            raise DiskFullError.at("the database") from error
        except psycopg.errors.ProgramLimitExceeded:
            raise
        except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout) as error:
            raise UnavailableError(f"Postgres is not answering: {str(error).splitlines()[0]}") from error

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self.connection() as connection, connection.transaction():
            yield Transaction(connection)
            # If the block caught the error, psycopg would leave it as quietly as after a commit.
            if connection.broken:
                raise psycopg.OperationalError("the connection was lost before the commit")


async def _configure(connection: Connection) -> None:
    # A frozen worker must not keep a turn's row locked against its successor.
    await connection.execute("SET idle_in_transaction_session_timeout = '20s'; SET jit = off; SET timezone = 'UTC'")

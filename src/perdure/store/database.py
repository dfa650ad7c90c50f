"""Connections to Postgres. Every store function takes a `Query`: the pool itself, or one transaction."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import lru_cache
from typing import Any, TypeVar

import psycopg
from psycopg.rows import AsyncRowFactory, class_row, dict_row, scalar_row
from psycopg.sql import SQL, Identifier, Placeholder
from psycopg.types.json import Jsonb
from psycopg_pool import AsyncConnectionPool
from pydantic import BaseModel

from perdure.core import secrets
from perdure.core.errors import DiskFullError, SettingsError, UnavailableError
from perdure.core.text import storable, storable_json
from perdure.store.redaction import redacted_columns

T = TypeVar("T")
Row = dict[str, Any]
Parameters = Sequence[Any] | Mapping[str, Any]
Connection = psycopg.AsyncConnection[Row]
CHANNEL = "perdure"
# Without these, each end of a parted network would wait for the other for hours. A Unix socket ignores them.
_SILENT_SECONDS = 60
CONNECTING: dict[str, Any] = {
    "autocommit": True,
    "connect_timeout": 5,
    "keepalives_idle": _SILENT_SECONDS // 2,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": _SILENT_SECONDS * 1000,
}
WATCH_THE_CLIENT = f"""SET tcp_keepalives_idle = {_SILENT_SECONDS // 2}; SET tcp_keepalives_interval = 10;
    SET tcp_keepalives_count = 3; SET tcp_user_timeout = '{_SILENT_SECONDS}s'"""
# Reasons for a failed connection that no wait will mend.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba|certificate|not support SSL|invalid \w+ value"
)


def jsonb(value: Any) -> Jsonb:
    return Jsonb(storable_json(value))


def notifying(topic: str) -> str:
    """An expression that does what `Query.notify` does with no data, within another statement."""
    return SQL("pg_notify({}, {})").format(CHANNEL, f"{topic}\n").as_string()


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, BaseModel):
        return jsonb(value.model_dump())
    if isinstance(value, dict):
        return jsonb(value)
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return value


class Query:
    """Runs SQL. Text parameters are made storable, and dicts become jsonb; wrap a list in `jsonb` yourself."""

    redact: Callable[[str], str]

    def connection(self) -> AbstractAsyncContextManager[Connection]:
        raise NotImplementedError

    async def records(self, kind: type[T], sql: str, parameters: Parameters = ()) -> list[T]:
        return await self._fetch(class_row(kind), sql, parameters)

    async def find(self, kind: type[T], sql: str, parameters: Parameters = ()) -> T | None:
        return next(iter(await self.records(kind, sql, parameters)), None)

    async def record(self, kind: type[T], sql: str, parameters: Parameters = ()) -> T:
        """For a query that always has a row."""
        return (await self.records(kind, sql, parameters))[0]

    async def values(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        """The first column."""
        return await self._fetch(scalar_row, sql, parameters)

    async def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first column of the first row, or None if there is none."""
        return next(iter(await self.values(sql, parameters)), None)

    async def any(self, sql: str, parameters: Parameters = ()) -> bool:
        """Whether the statement gives a row."""
        return bool(await self.all(sql, parameters))

    async def all(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return await self._fetch(dict_row, sql, parameters)

    async def execute(self, sql: str, parameters: Parameters = ()) -> None:
        await self.all(sql, parameters)

    async def insert(
        self, table: str, values: Mapping[str, Any], on_conflict: str = "", back: str = "*", **more: Any
    ) -> Row | None:
        """Insert a row and return `back`, which may use the parameters `more`. Only values may come from input."""
        sql = _insertion(table, tuple(values), on_conflict, back)
        rows = await self.all(sql, redacted_columns(table, values, self.redact) | more)
        return next(iter(rows), None)

    async def add(self, kind: type[T], table: str, values: Mapping[str, Any], on_conflict: str = "") -> T:
        """Insert a row that is sure to come back."""
        sql = _insertion(table, tuple(values), on_conflict, "*")
        return await self.record(kind, sql, redacted_columns(table, values, self.redact))

    async def update(self, table: str, row_id: object, values: Mapping[str, Any]) -> None:
        stored = redacted_columns(table, values, self.redact)
        await self.execute(_update(table, tuple(stored)), [*stored.values(), row_id])

    async def notify(self, topic: str, data: Any = None) -> None:
        """Tell listeners, when the transaction commits. Topic and data must stay under 8,000 bytes."""
        body = "" if data is None else json.dumps(storable_json(data), ensure_ascii=False)
        await self.execute("SELECT pg_notify(%s, %s)", [CHANNEL, f"{topic}\n{body}"])

    async def _fetch(self, factory: AsyncRowFactory[T], sql: str, parameters: Parameters) -> list[T]:
        if isinstance(parameters, Mapping):
            parameters = {name: _storable(value) for name, value in parameters.items()}
        else:
            parameters = [_storable(value) for value in parameters]
        async with self.connection() as connection:
            cursor = await connection.cursor(row_factory=factory).execute(sql, parameters or None)
            return await cursor.fetchall() if cursor.rownumber is not None else []


@lru_cache(maxsize=256)
def _insertion(table: str, columns: tuple[str, ...], on_conflict: str, back: str) -> str:
    names = SQL(", ").join(map(Identifier, columns))
    places = SQL(", ").join(map(Placeholder, columns))
    statement = SQL("INSERT INTO {} ({}) VALUES ({})").format(Identifier(table), names, places).as_string()
    conflict = f"ON CONFLICT {on_conflict}" if on_conflict else ""
    return f"{statement} {conflict} RETURNING {back}"


@lru_cache(maxsize=256)
def _update(table: str, columns: tuple[str, ...]) -> str:
    changes = SQL(", ").join(SQL("{} = %s").format(Identifier(column)) for column in columns)
    return SQL("UPDATE {} SET {} WHERE id = %s").format(Identifier(table), changes).as_string()


class Transaction(Query):
    def __init__(self, connection: Connection, redact: Callable[[str], str]) -> None:
        self._connection = connection
        self._unset_savepoints: list[AsyncExitStack] = []
        self.redact = redact

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        while self._unset_savepoints:
            await self._unset_savepoints.pop(0).enter_async_context(self._connection.transaction())
        yield self._connection

    @asynccontextmanager
    async def savepoint(self) -> AsyncIterator[None]:
        """It is set at the block's first statement, so a block that runs none costs nothing."""
        async with AsyncExitStack() as savepoint:
            self._unset_savepoints.append(savepoint)
            try:
                yield
            finally:
                if savepoint in self._unset_savepoints:
                    self._unset_savepoints.remove(savepoint)


class Database(Query):
    def __init__(self, url: str, size: int = 12, redact: Callable[[str], str] = secrets.redact) -> None:
        self.redact = redact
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
            kwargs=CONNECTING | {"row_factory": dict_row, "client_encoding": "utf8"},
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
            async with self._pool.connection() as connection, _dropped_if_outdated(connection):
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
            yield Transaction(connection, self.redact)
            # If the block caught the error, psycopg would leave it as quietly as after a commit.
            if connection.broken:
                raise psycopg.OperationalError("the connection was lost before the commit")


@asynccontextmanager
async def _dropped_if_outdated(connection: Connection) -> AsyncIterator[None]:
    """A newer worker's migration may add a column, and Postgres then refuses each prepared `SELECT *` of that table."""
    try:
        yield
    except psycopg.errors.FeatureNotSupported as error:
        if error.diag.source_function != "RevalidateCachedQuery":
            raise
        await connection.close()
        raise UnavailableError("The database has just been upgraded.") from error


async def _configure(connection: Connection) -> None:
    # A frozen worker must not keep a turn's row locked against its successor.
    await connection.execute("SET idle_in_transaction_session_timeout = '20s'; SET jit = off; SET timezone = 'UTC'")
    await connection.execute(WATCH_THE_CLIENT)

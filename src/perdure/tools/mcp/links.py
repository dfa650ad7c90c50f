"""A worker's connections to MCP servers: opened on first use, opened again when they break, closed when idle."""

import asyncio
import importlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from perdure.core.settings.mcp import McpServer
from perdure.runtime.process import Runtime
from perdure.tools.mcp.endpoint import Endpoint
from perdure.tools.mcp.mending import Mender
from perdure.tools.tool import ToolError

if TYPE_CHECKING:
    import mcp

IDLE_SECONDS = 3600
MAX_TOOLS = 2000
# How a server of the older SSE transport answers the first POST of streamable HTTP.
_MAY_SPEAK_SSE = (400, 404, 405)


async def import_sdk() -> None:
    """It takes a second, in which heartbeats must go on."""
    await asyncio.to_thread(importlib.import_module, "mcp.client.oauth")


@dataclass(eq=False)
class Listener:
    """An open request, which a question from the server may belong to."""

    owner: str = ""
    turn: str = ""
    ask: Callable[["mcp.types.ElicitRequestParams"], Awaitable["mcp.types.ElicitResult"]] | None = None
    notices: list[str] = field(default_factory=list)
    asking: "asyncio.Future[mcp.types.ElicitResult] | None" = None

    @property
    def is_asking(self) -> bool:
        return bool(self.asking and not self.asking.done())


class Link:
    """One server. The SDK must be entered and left in one task, so a task of its own holds the connection."""

    def __init__(self, runtime: Runtime, name: str, server: McpServer) -> None:
        self.name = name
        self.server = server
        self.tools: list[mcp.types.Tool] = []  # as last seen, so that a call can bring a dead server back
        self.problem = ""
        self.endpoint = Endpoint(runtime, name, server)
        self._mender = Mender()
        self._listeners: list[Listener] = []
        self._client: mcp.Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._opening: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._busy = 0
        self._used = 0.0
        self._keys: list[str | None] = []

    @property
    def warnings(self) -> list[str]:
        names = self._mender.left_out
        if not names:
            return []
        return [f"The MCP server {self.name} has malformed tools, which are left out: {', '.join(names[:20])}."]

    def refresh(self) -> "asyncio.Task[None]":
        """Make sure that the server answers, connecting afresh if not. Callers share one attempt; `problem` tells."""
        if not self._opening or self._opening.done():
            self._opening = asyncio.create_task(self._refresh())
        return self._opening

    @asynccontextmanager
    async def use(self) -> AsyncIterator["mcp.Client"]:
        await asyncio.shield(self.refresh())
        if not self._client:
            raise ToolError(self.problem or f"The MCP server {self.name} has closed its connection.")
        self._busy += 1
        try:
            yield self._client
        finally:
            self._busy -= 1
            self._used = time.monotonic()

    @asynccontextmanager
    async def listening(self, listener: Listener) -> AsyncIterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)
            if listener.asking:
                listener.asking.cancel()
                await asyncio.gather(listener.asking, return_exceptions=True)

    async def close(self) -> None:
        self._closing.set()
        if self._holder:
            if not self._client:
                self._holder.cancel()
            await asyncio.wait([self._holder], timeout=10)
        self._client = None

    async def _refresh(self) -> None:
        self._used = time.monotonic()
        keys = self.endpoint.keys()
        if self._client and self._busy:  # a server that works on one call at a time would look dead
            return
        if self._client and keys == self._keys:
            with suppress(Exception):
                async with asyncio.timeout(self.server.connect_timeout):
                    return await self._list(self._client)
        await self.close()
        await import_sdk()
        self._closing = asyncio.Event()
        self._keys = keys
        ready = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(ready))
        try:
            await asyncio.wait_for(ready.wait(), self.server.connect_timeout)
        except TimeoutError as error:
            self._report(error)
            await self.close()

    async def _hold(self, ready: asyncio.Event) -> None:
        try:
            async with AsyncExitStack() as stack:
                client = await self._connect(stack)
                await self._list(client)
                self._client = client
                self.problem = ""
                ready.set()
                while not self._closing.is_set() and (self._busy or time.monotonic() - self._used < IDLE_SECONDS):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._closing.wait(), 60)
                self._client = None
        except Exception as error:
            if not self._closing.is_set():
                self._report(error)
        finally:
            if self._holder is asyncio.current_task():
                self._client = None
            ready.set()

    async def _connect(self, stack: AsyncExitStack) -> "mcp.Client":
        try:
            return await self._open(stack, sse=self.server.transport == "sse")
        except Exception as error:
            status = self.endpoint.status
            if self.server.transport != "auto" or status not in _MAY_SPEAK_SSE:
                raise
            first_error = error
        try:
            return await self._open(stack, sse=True)
        except Exception:
            if self.endpoint.status in (401, 403):
                raise
            self.endpoint.status = status
            raise first_error from None

    async def _open(self, stack: AsyncExitStack, sse: bool) -> "mcp.Client":
        from mcp import Client

        client = Client(
            await self.endpoint.transport(stack, sse),
            mode="legacy" if sse else "auto",
            cache=None,
            validate_tool_results=False,
            middleware=[self._mender],
            elicitation_callback=self._elicit,
        )
        return await stack.enter_async_context(client)

    async def _elicit(self, context: object, params: "mcp.types.ElicitRequestParams") -> "mcp.types.ElicitResult":
        """An older server does not say which request its question belongs to, and nobody may get another's."""
        from mcp.types import ElicitResult

        free = [each for each in self._listeners if not each.is_asking]
        is_clear = len({each.turn for each in free}) == 1 and len({each.owner for each in self._listeners}) == 1
        if is_clear and free[0].ask:
            free[0].asking = asking = asyncio.ensure_future(free[0].ask(params))
            try:
                await asyncio.wait([asking])
            finally:
                asking.cancel()
            return ElicitResult(action="cancel") if asking.cancelled() else asking.result()
        for each in free:
            each.notices.append("The server asked a question while several turns were using it, which was cancelled.")
        return ElicitResult(action="cancel")

    async def _list(self, client: "mcp.Client") -> None:
        tools: list[mcp.types.Tool] = []
        cursor = None
        self._mender.left_out.clear()
        while client.server_capabilities.tools and len(tools) < MAX_TOOLS:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        self.tools = tools[:MAX_TOOLS]

    def _report(self, error: BaseException) -> None:
        log = self.endpoint.log
        said = f" Its own messages are in {log}." if log.exists() and log.stat().st_size else ""
        self.problem = f"The MCP server {self.name} is not available: {self.endpoint.cause(error)}.{said}"


class Links:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._links: dict[tuple[str, str], Link] = {}

    def to(self, name: str, server: McpServer) -> Link:
        """Turns keep the settings that they began with, so an edited server gets a link beside its old one."""
        key = (name, server.model_dump_json(exclude={"include", "exclude", "approve", "timeout"}))
        if key not in self._links:
            self._links[key] = Link(self._runtime, name, server)
        return self._links[key]

    async def aclose(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links.values()))

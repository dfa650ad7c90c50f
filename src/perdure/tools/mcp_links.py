"""A worker's connections to MCP servers: opened on first use, opened again when they break, closed when idle."""

import asyncio
import importlib
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx2

from perdure.core.network import client_options
from perdure.core.secrets import redact
from perdure.core.settings.mcp import REFERENCE, McpServer
from perdure.runtime.process import Runtime
from perdure.tools.tool import ToolError

if TYPE_CHECKING:
    import mcp

IDLE_SECONDS = 3600
MAX_TOOLS = 2000
_MAX_EVENT_BYTES = 20_000_000


def cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


class Link:
    """One server. The SDK must be entered and left in one task, so a task of its own holds the connection."""

    def __init__(self, runtime: Runtime, name: str, server: McpServer) -> None:
        self.runtime = runtime
        self.name = name
        self.server = server
        self.tools: list[mcp.types.Tool] = []  # as last seen, so that a call can bring a dead server back
        self.problem = ""
        self.log = runtime.home.logs / f"mcp-{re.sub(r'[^A-Za-z0-9_-]', '_', name)}.log"
        self._client: mcp.Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._opening: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._busy = 0
        self._used = 0.0
        self._keys: list[str | None] = []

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
            self._busy = self._busy - 1
            self._used = time.monotonic()

    async def close(self) -> None:
        self._closing.set()
        if self._holder:
            if not self._client:
                self._holder.cancel()
            await asyncio.wait([self._holder], timeout=10)
        self._client = None

    async def _refresh(self) -> None:
        self._used = time.monotonic()
        keys = [self.runtime.secrets.get(name) for name in REFERENCE.findall(self.server.model_dump_json())]
        if self._client and self._busy:  # a server that works on one call at a time would look dead
            return
        if self._client and keys == self._keys:
            with suppress(Exception):
                async with asyncio.timeout(self.server.connect_timeout):
                    return await self._list(self._client)
        await self.close()
        await asyncio.to_thread(importlib.import_module, "mcp")  # takes a second, in which heartbeats must go on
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
        from mcp import Client

        try:
            async with AsyncExitStack() as stack:
                client = Client(await self._transport(stack), read_timeout_seconds=None, cache=None)
                await self._list(await stack.enter_async_context(client))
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

    async def _transport(self, stack: AsyncExitStack) -> Any:
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        server = self.server
        fill = self._filled
        if server.url:
            headers = {name: fill(value) for name, value in server.headers.items()}
            client = httpx2.AsyncClient(headers=headers, timeout=None, **client_options(fill(server.url)))
            http = await stack.enter_async_context(client)
            return streamable_http_client(fill(server.url), http_client=http, max_sse_event_size=_MAX_EVENT_BYTES)
        # The SDK adds only HOME, PATH and the like, so the server sees no key that it was not given.
        program = StdioServerParameters(
            command=os.path.expanduser(fill(server.command)),
            args=[fill(each) for each in server.args],
            env={name: fill(value) for name, value in server.env.items()},
            cwd=Path(fill(server.cwd) or "~").expanduser(),
        )
        return stdio_client(program, stack.enter_context(self.log.open("w")))

    async def _list(self, client: "mcp.Client") -> None:
        tools: list[mcp.types.Tool] = []
        cursor = None
        while client.server_capabilities.tools and len(tools) < MAX_TOOLS:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        self.tools = tools[:MAX_TOOLS]

    def _filled(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            if not (known := self.runtime.secrets.get(found[1])):
                raise ToolError(f"{found[1]} is not set; add it to {self.runtime.home.dotenv}")
            return known

        return REFERENCE.sub(value, text)

    def _report(self, error: BaseException) -> None:
        said = f" Its own messages are in {self.log}." if self.log.exists() and self.log.stat().st_size else ""
        problem = f"The MCP server {self.name} is not available: {cause(error).rstrip('.')}.{said}"
        self.problem = redact(self.runtime.secrets.redact(problem), [key for key in self._keys if key and len(key) > 7])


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

"""The address guard as a SOCKS5 proxy. Chromium resolves no name and opens no connection except through it."""

import asyncio
import ipaddress
from collections.abc import Callable
from contextlib import closing, suppress

from cachetools import LRUCache

from perdure.tools.browser.messages import Rights
from perdure.tools.builtin.fetching import PrivateAddressError, Resolver, checked_host, refusal_for_guest
from perdure.tools.tool import ToolError

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

# Chromium's own services are pointed at this name, which is never looked up.
NOWHERE = "nowhere.invalid"
_CONNECT_SECONDS = 8
_CONNECT = b"\x05\x01\x00"
_NO_LOGIN = b"\x05\x00"
_GRANTED = b"\x05\x00\x00\x01" + bytes(6)
_DENIED = b"\x05\x02\x00\x01" + bytes(6)
_BY_NAME = 3
_ADDRESS_BYTES = {1: 4, 4: 16}


class Proxy:
    def __init__(self, resolve: Resolver, on_refusal: Callable[[str], None]) -> None:
        # Why the last connection to a host and port failed. Chromium's error does not say.
        self.failures: LRUCache[tuple[str, int], str] = LRUCache(200)
        self._resolve = resolve
        self._on_refusal = on_refusal
        self._rights = Rights()
        self._connections: set[asyncio.Task[None]] = set()

    async def listen(self) -> asyncio.Server:
        return await asyncio.start_server(self._accept, "127.0.0.1", 0)

    def grant(self, rights: Rights) -> None:
        """Connections that were opened under other rights end."""
        if rights != self._rights:
            self._rights = rights
            for connection in self._connections:
                connection.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, KeyError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                host, port = await _read_destination(reader, writer)
            try:
                far_reader, far_writer = await self._connect(host, port)
            except ToolError as error:
                self.failures[host, port] = str(error)
                writer.write(_DENIED)
                return
            self.failures.pop((host, port), None)
            with closing(far_writer):
                writer.write(_GRANTED)
                await asyncio.gather(_relay(reader, far_writer), _relay(far_reader, writer))

    async def _connect(self, host: str, port: int) -> Streams:
        cause = "it has no address"
        for address in await self._checked(host, port):
            try:
                return await asyncio.wait_for(asyncio.open_connection(address, port), _CONNECT_SECONDS)
            except ConnectionRefusedError:
                cause = "nothing listens there"
            except OSError as error:
                cause = error.strerror or "it does not answer"
        raise ToolError(f"Cannot connect to {host}:{port}: {cause}.")

    async def _checked(self, host: str, port: int) -> list[str]:
        if host == NOWHERE:
            return []
        try:
            return await checked_host(host, port, self._rights.allow, self._resolve)
        except PrivateAddressError as error:
            refusal = str(error)
            if self._rights.is_guest:
                refusal = refusal_for_guest(f"{host}:{port}")
            self._on_refusal(refusal)
            raise ToolError(refusal) from None


async def _read_destination(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, int]:
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_LOGIN)
    if await reader.readexactly(len(_CONNECT)) != _CONNECT:
        raise ValueError("Only CONNECT is served.")
    (kind,) = await reader.readexactly(1)
    if kind == _BY_NAME:
        (length,) = await reader.readexactly(1)
        host = (await reader.readexactly(length)).decode("ascii").lower()
    else:
        host = str(ipaddress.ip_address(await reader.readexactly(_ADDRESS_BYTES[kind])))
    return host, int.from_bytes(await reader.readexactly(2))


async def _relay(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with closing(target), suppress(OSError):
        while chunk := await source.read(65_536):
            target.write(chunk)
            await target.drain()

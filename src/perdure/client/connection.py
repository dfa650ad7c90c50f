"""Speaks HTTP to the control service, starts the stack if need be, and rides out its restarts."""

import asyncio
import json
import os
import sys
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any, Self
from urllib.parse import quote

import httpx2

from perdure.client.waiting import Waits
from perdure.core.code import why_outdated
from perdure.core.disk import require_room
from perdure.core.errors import DiskFullError, PerdureError, SettingsError, UnavailableError, error_for, is_disk_full
from perdure.core.home import Home
from perdure.core.ids import owner_name
from perdure.core.secrets import Secrets

_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_HEALTH = "/v1/health"
_HEALTH_SECONDS = 4


def segment(value: object) -> str:
    """A value as one part of a route's path."""
    return quote(str(value), safe="", errors="replace")


class Connection:
    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        owner: str | None = None,
        autostart: bool = True,
        patience: float = 120,
    ) -> None:
        self.home = Home.find(home)
        self.owner = owner or owner_name()
        self.is_remote = bool(url)
        self._autostart = autostart and not url
        self._patience = patience
        self._reached = False
        self._starting = asyncio.Lock()
        self._is_up_to_date = asyncio.Event()
        self._waits = Waits(self._diagnose)
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=2)
        socket = None if url else str(self.home.control_socket)
        headers = {}
        if token:
            headers["authorization"] = f"Bearer {token}"
        self._http = httpx2.AsyncClient(
            # Loading the certificates takes longer than a whole turn, and a socket needs none.
            transport=httpx2.AsyncHTTPTransport(uds=socket, verify=bool(url), limits=limits),
            base_url=url or "http://perdure",
            headers=headers,
            timeout=httpx2.Timeout(None, connect=10),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._waits.close()
        await self._http.aclose()

    def acting_for(self, owner: str) -> Self:
        """The same connection, on another person's behalf."""
        twin = object.__new__(type(self))
        twin.__dict__ |= self.__dict__ | {"owner": owner}
        return twin

    def impatient(self) -> Self:
        """The same connection, but failing at once when the stack is away, and never starting it."""
        twin = self.acting_for(self.owner)
        twin._autostart = False
        twin._patience = 0
        return twin

    def hand_over_keys(self) -> None:
        """Let the stack use the keys in this process's environment. `submit` does so by itself."""
        if not self.is_remote:
            try:
                Secrets(self.home).hand_over(os.environ)
            except OSError as error:
                if is_disk_full(error):
                    raise DiskFullError.at(self.home.path) from error
                raise

    async def get(self, path: str, /, **query: Any) -> Any:
        return await self.request("GET", path, query=query, repeatable=True)

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        repeatable: bool = False,
    ) -> Any:
        """Call any route, and get its JSON.

        One that is not `repeatable` is sent again only if it is known not to have arrived.
        """
        content = None if body is None else json.dumps(body)
        parameters = {name: value for name, value in (query or {}).items() if value is not None}
        request = self._http.build_request(method, path, content=content, params=parameters, headers=self._headers())
        if path == _HEALTH:
            request.extensions["timeout"] = self._health_timeout().as_dict()
        with self._waits.during("" if parameters.get("wait") else f"{method} {path}"):
            return (await self._send(request, repeatable)).json()

    async def relay(self, method: str, target: str, content: bytes, headers: Mapping[str, str]) -> httpx2.Response:
        """Pass on another client's request as it is. The caller reads and closes the response."""
        passed = httpx2.Headers(self._headers() | dict(headers), encoding="latin-1")
        request = self._http.build_request(method, target, content=content, headers=passed)
        return await self._send(request, repeatable=method == "GET", stream=True)

    async def stream(self, path: str, after: int = 0) -> AsyncGenerator[dict[str, Any], None]:
        """A route's server-sent events, until the connection ends for whatever reason."""
        headers = self._headers() | {"last-event-id": str(after)}
        request = self._http.build_request("GET", path, headers=headers, timeout=httpx2.Timeout(60, connect=10))
        with self._waits.during(""):
            async with aclosing(await self._send(request, repeatable=True, stream=True)) as response:
                with suppress(httpx2.TransportError):
                    async for event in httpx2.EventSource(response, max_event_size=None):
                        yield json.loads(event.data)

    def _health_timeout(self) -> httpx2.Timeout:
        """A `perdure serve` has its own wait for the worker, and then says what is wrong."""
        return httpx2.Timeout(_HEALTH_SECONDS + self.is_remote)

    async def _diagnose(self) -> str | None:
        """Why the stack takes no work, or None if it does. While it is being started, `perdure up` speaks."""
        if self._starting.locked():
            return ""
        try:
            response = await self._http.get(_HEALTH, headers=self._headers(), timeout=self._health_timeout())
        except httpx2.TransportError:
            if self.is_remote:
                return f"{self._http.base_url} is not answering."
            return self.home.silence()
        if response.is_server_error:
            return str(_error_in(response))
        return None

    def _headers(self) -> dict[str, str]:
        return {"x-perdure-owner": self.owner, "content-type": "application/json"}

    async def _send(self, request: httpx2.Request, repeatable: bool, stream: bool = False) -> httpx2.Response:
        await self._replace_outdated_stack()
        deadline = None
        while True:
            try:
                response = await self._http.send(request, stream=stream)
                self._reached = True
                if response.is_success:
                    return response
                await response.aread()
                problem = _error_in(response)
                if not (repeatable and isinstance(problem, UnavailableError)):
                    raise problem
            except httpx2.TransportError as error:
                problem = UnavailableError("Perdure's service is not answering. See `perdure status`.")
                if not (repeatable or isinstance(error, _NOT_SENT)):
                    raise UnavailableError(
                        "The connection broke, so the request may or may not have taken effect."
                    ) from error
                await self._revive()
            deadline = deadline or time.monotonic() + self._patience
            late = time.monotonic() >= deadline
            # A reader waits for room, as for a restart. Whoever hands in work is told at once.
            if late or request.method != "GET":
                if not self.is_remote:
                    require_room(self.home)
                if late or isinstance(problem, DiskFullError):
                    raise problem
            await asyncio.sleep(0.1)

    async def _replace_outdated_stack(self) -> None:
        """Once for each client, before its first request."""
        if not self._autostart or self._is_up_to_date.is_set():
            return
        async with self._starting:
            if not self._is_up_to_date.is_set() and why_outdated(self.home):
                await self._run_up()
            self._is_up_to_date.set()

    async def _revive(self) -> None:
        """Start the stack if nothing supervises it, unless its owner stopped it while this client was at work."""
        async with self._starting:
            if not self._autostart or self.home.is_supervised():
                return
            if self._reached and self.home.stopped_marker.exists():
                raise UnavailableError("The stack was stopped. Unfinished turns go on after `perdure up`.")
            await self._run_up()

    async def _run_up(self) -> None:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "perdure", "up", "--quiet", "--json"),
            env=os.environ | {"PERDURE_HOME": str(self.home.path)},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
        output, _ = await process.communicate()
        if process.returncode:
            try:
                error = json.loads(output)["error"]
            except (ValueError, KeyError):
                raise SettingsError("The stack did not start. Run `perdure up` to see why.") from None
            raise error_for(error["code"], error["message"])


def _error_in(response: httpx2.Response) -> PerdureError:
    try:
        error = response.json()["error"]
        return error_for(error["code"], error["message"])
    except (ValueError, KeyError, TypeError):
        message = f"{response.url} answered HTTP {response.status_code}."
        if response.status_code in (502, 503, 504):
            return UnavailableError(message)
        return PerdureError(message)

"""The one way in. It speaks HTTP to the stack's control service, and rides out that service's restarts."""

import asyncio
import json
import os
import sys
import time
import uuid
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Self, TypeVar
from urllib.parse import quote

import httpx2

from perdure.core.disk import require_room
from perdure.core.errors import DiskFullError, PerdureError, SettingsError, UnavailableError, error_for, is_disk_full
from perdure.core.home import Home
from perdure.core.ids import DEFAULT_OWNER
from perdure.core.secrets import Secrets, shareable_environment

P = ParamSpec("P")
T = TypeVar("T")
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)


@dataclass(frozen=True)
class Turn:
    session: str
    turn: str
    status: str  # queued, running, waiting, completed, failed or cancelled
    reply: str | None
    error: str | None
    usage: dict[str, Any]

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> "Turn":
        return cls(*(data[name] for name in cls.__annotations__))

    @property
    def ended(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")


@dataclass(frozen=True)
class Event:
    """Stored events have an id; live ones (text, reasoning, output) have none. docs/api.md lists the kinds."""

    id: int | None
    turn: str
    kind: str
    data: dict[str, Any]


def segment(value: object) -> str:
    """A value as one part of a route's path."""
    return quote(str(value), safe="", errors="replace")


class Client:
    """Reaches the home's stack, starting it if need be; or, given `url` and `token`, a `perdure serve`."""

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
        self.owner = owner or os.environ.get("PERDURE_OWNER") or DEFAULT_OWNER
        self._remote = bool(url)
        self._autostart = autostart and not url
        self._patience = patience
        self._reached = False
        self._starting = asyncio.Lock()
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=2)
        socket = None if url else str(self.home.control_socket)
        self._http = httpx2.AsyncClient(
            # Loading the certificates takes longer than a whole turn, and a socket needs none.
            transport=httpx2.AsyncHTTPTransport(uds=socket, verify=bool(url), limits=limits),
            base_url=url or "http://perdure",
            headers={"authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(None, connect=10),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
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

    async def submit(self, /, text: str, *, session: str | None = None, yes: bool = False, **options: Any) -> Turn:
        """Queue a message and return at once. `options` are the fields of `perdure.core.submission.Submission`."""
        body: dict[str, Any] = {"text": text, "session": session} | options
        body["key"] = body.get("key") or uuid.uuid4().hex
        if yes:
            body["profile"] = {**body.get("profile", {}), "risky": "allow"}
        if not self._remote:
            self.hand_over_keys()
            body.setdefault("directory", None if session else os.getcwd())
            body.setdefault("environment", shareable_environment())
        return Turn.of(await self.request("POST", "/v1/turns", body, repeatable=True))

    def hand_over_keys(self) -> None:
        """Let the stack use the keys in this process's environment. `submit` does so by itself."""
        if not self._remote:
            try:
                Secrets(self.home).hand_over(os.environ)
            except OSError as error:
                if is_disk_full(error):
                    raise DiskFullError.at(self.home.path) from error
                raise

    async def run(self, /, text: str, **options: Any) -> Turn:
        """Submit a message and wait for its turn to end."""
        return await self.wait((await self.submit(text, **options)).turn)

    async def turn(self, turn: str) -> Turn:
        return Turn.of(await self.get(f"/v1/turns/{segment(turn)}"))

    async def wait(self, turn: str, timeout: float | None = None) -> Turn:
        """The turn once it has ended, or as it stands after `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            left = max(0, min(30, deadline - time.monotonic()))
            found = Turn.of(await self.get(f"/v1/turns/{segment(turn)}", wait=left))
            if found.ended or time.monotonic() >= deadline:
                return found

    async def stop(self, turn: str, timeout: float = 30) -> Turn:
        await self.request("POST", f"/v1/turns/{segment(turn)}/stop", repeatable=True)
        return await self.wait(turn, timeout)

    async def follow(self, turn: str, after: int = 0) -> AsyncGenerator[Event, None]:
        """A turn's events from its start, or after an event's id, to its end. No stored one is missed or repeated."""
        while True:
            async with aclosing(self.stream(f"/v1/turns/{segment(turn)}/events", after)) as items:
                async for item in items:
                    after = item["id"] or after
                    yield Event(item["id"], item["turn"], item["kind"], item["data"])
                    if item["kind"] == "end":
                        return
            await asyncio.sleep(0.1)

    async def approvals(self) -> list[dict[str, Any]]:
        return list(await self.get("/v1/approvals"))

    async def approve(self, approval: str) -> dict[str, Any]:
        return await self._decide(approval, True, "")

    async def deny(self, approval: str, reason: str = "") -> dict[str, Any]:
        return await self._decide(approval, False, reason)

    async def answer(self, question: str, text: str) -> dict[str, Any]:
        return await self._decide(question, True, text)

    async def sessions(self, limit: int = 1000, every_kind: bool = False) -> list[dict[str, Any]]:
        return list(await self.get("/v1/sessions", limit=limit, every_kind=every_kind))

    async def session(self, session: str, transcript: bool = True) -> dict[str, Any]:
        return dict(await self.get(f"/v1/sessions/{segment(session)}", transcript=transcript))

    async def remove_session(self, session: str) -> list[str]:
        """Remove a session with its sub-agents and reviews, and return their ids."""
        return list((await self.request("DELETE", f"/v1/sessions/{segment(session)}"))["removed"])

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
        """Call any route. One that is not `repeatable` is sent again only if it is known not to have arrived."""
        content = None if body is None else json.dumps(body)
        parameters = {name: value for name, value in (query or {}).items() if value is not None}
        request = self._http.build_request(method, path, content=content, params=parameters, headers=self._headers())
        return (await self._send(request, repeatable)).json()

    async def relay(self, method: str, target: str, content: bytes, headers: Mapping[str, str]) -> httpx2.Response:
        """Pass on another client's request as it is. The caller reads and closes the response."""
        passed = httpx2.Headers(self._headers() | dict(headers), encoding="latin-1")
        request = self._http.build_request(method, target, content=content, headers=passed)
        return await self._send(request, repeatable=method == "GET", stream=True)

    async def stream(self, path: str, after: int = 0) -> AsyncGenerator[dict[str, Any], None]:
        """A route's server-sent events, until the connection ends for whatever reason."""
        headers = self._headers() | {"last-event-id": str(after)}
        timeout = httpx2.Timeout(60, connect=10)
        request = self._http.build_request("GET", path, headers=headers, timeout=timeout)
        async with aclosing(await self._send(request, repeatable=True, stream=True)) as response:
            pending = b""
            with suppress(httpx2.TransportError):
                async for data in response.aiter_bytes():
                    *lines, pending = (pending + data).split(b"\n")
                    for line in lines:
                        if line.startswith(b"data: "):
                            yield json.loads(line[6:])

    def _headers(self) -> dict[str, str]:
        return {"x-perdure-owner": self.owner, "content-type": "application/json"}

    async def _decide(self, approval: str, approve: bool, answer: str) -> dict[str, Any]:
        body = {"approve": approve, "answer": answer}
        return dict(await self.request("POST", f"/v1/approvals/{segment(approval)}", body, repeatable=True))

    async def _send(self, request: httpx2.Request, repeatable: bool, stream: bool = False) -> httpx2.Response:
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
                if not self._remote:
                    require_room(self.home)
                if late or isinstance(problem, DiskFullError):
                    raise problem
            await asyncio.sleep(0.1)

    async def _revive(self) -> None:
        """Start the stack if nothing supervises it, unless its owner stopped it while this client was at work."""
        async with self._starting:
            if not self._autostart or self.home.is_supervised():
                return
            if self._reached and self.home.stopped_marker.exists():
                raise UnavailableError("The stack was stopped. Unfinished turns go on after `perdure up`.")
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
        kind = UnavailableError if response.status_code in (502, 503, 504) else PerdureError
        return kind(f"{response.url} answered HTTP {response.status_code}.")


def _blocking(
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncClient", P], T]:
    def call(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._runner.run(method(self._client, *args, **kwargs))

    call.__doc__ = method.__doc__
    return call


class SyncClient:
    """`Client` for programs without an event loop. Use one from one thread at a time."""

    def __init__(self, home: str | os.PathLike[str] | None = None, **options: Any) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._client = Client(home, **options)
        self.home = self._client.home

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._runner.run(self._client.close())
        self._runner.close()

    def follow(self, turn: str, after: int = 0) -> Iterator[Event]:
        events = self._client.follow(turn, after)

        async def advance() -> Event | None:
            return await anext(events, None)

        while event := self._runner.run(advance()):
            yield event

    def hand_over_keys(self) -> None:
        self._client.hand_over_keys()

    submit = _blocking(Client.submit)
    run = _blocking(Client.run)
    turn = _blocking(Client.turn)
    wait = _blocking(Client.wait)
    stop = _blocking(Client.stop)
    approvals = _blocking(Client.approvals)
    approve = _blocking(Client.approve)
    deny = _blocking(Client.deny)
    answer = _blocking(Client.answer)
    sessions = _blocking(Client.sessions)
    session = _blocking(Client.session)
    remove_session = _blocking(Client.remove_session)
    get = _blocking(Client.get)
    request = _blocking(Client.request)

"""`Client` and `SyncClient`: turns, and the way to every other resource."""

import asyncio
import math
import os
import time
import uuid
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import aclosing
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from perdure.client.connection import Connection, segment
from perdure.client.modes import Awaited, Blocking, Link
from perdure.client.resources import Resources
from perdure.core.secrets import shareable_environment
from perdure.schemas.turns import Event, Turn

P = ParamSpec("P")
T = TypeVar("T")
_LONGEST_POLL_SECONDS = 300
_LONGEST_REMOTE_POLL_SECONDS = 30  # a proxy may cut a longer one


class Client(Connection, Resources[Awaited]):
    """Reaches the home's stack, starting it if need be; or, given `url` and `token`, a `perdure serve`."""

    def _link(self) -> Link:
        return Link(self)

    async def submit(self, /, text: str, *, session: str | None = None, yes: bool = False, **options: Any) -> Turn:
        """Queue a message and return at once. `options` are the fields of `perdure.schemas.submission.Submission`."""
        return await self._start("/v1/turns", text, session, yes, options)

    async def retry(self, /, session: str, text: str = "", *, yes: bool = False, **options: Any) -> Turn:
        """Take back a session's last message and send it again, or `text` in its place."""
        options.setdefault("environment", {})  # that of the message itself
        return await self._start(f"/v1/sessions/{segment(session)}/retry", text, session, yes, options)

    async def run(self, /, text: str, **options: Any) -> Turn:
        """Submit a message and wait for its turn to end."""
        queued = await self.submit(text, **options)
        return await self.wait(queued.turn)

    async def turn(self, turn: str) -> Turn:
        return Turn.of(await self.get(f"/v1/turns/{segment(turn)}"))

    async def wait(self, turn: str, timeout: float | None = None) -> Turn:
        """The turn once it has ended, or as it stands after `timeout` seconds."""
        deadline = math.inf
        if timeout is not None:
            deadline = time.monotonic() + timeout
        longest = _LONGEST_REMOTE_POLL_SECONDS if self.is_remote else _LONGEST_POLL_SECONDS
        while True:
            left = max(0, min(longest, deadline - time.monotonic()))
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
                    event = Event(item["id"], item["turn"], item["kind"], item["data"])
                    after = event.id or after
                    yield event
                    if event.kind == "end":
                        return
            await asyncio.sleep(0.1)

    async def _start(self, path: str, text: str, session: str | None, yes: bool, options: dict[str, Any]) -> Turn:
        body = {"text": text, "session": session} | options
        body["key"] = body.get("key") or uuid.uuid4().hex
        if yes:
            body["profile"] = {**options.get("profile", {}), "risky": "allow"}
        if not self.is_remote:
            self.hand_over_keys()
            body.setdefault("directory", None if session else os.getcwd())
            body.setdefault("environment", shareable_environment())
        return Turn.of(await self.request("POST", path, body, repeatable=True))

    # These give plain JSON, as they did in 0.1.0. `approvals` and `sessions` have the same with types.

    async def approve(self, approval: str) -> dict[str, Any]:
        return await self._decide(approval, True, "")

    async def deny(self, approval: str, reason: str = "") -> dict[str, Any]:
        return await self._decide(approval, False, reason)

    async def answer(self, question: str, text: str) -> dict[str, Any]:
        return await self._decide(question, True, text)

    async def session(self, session: str, transcript: bool = True) -> dict[str, Any]:
        return dict(await self.get(f"/v1/sessions/{segment(session)}", transcript=transcript))

    async def remove_session(self, session: str) -> list[str]:
        """Remove a session with its sub-agents and reviews, and return their ids."""
        return await self.sessions.remove(session)

    async def _decide(self, approval: str, approve: bool, answer: str) -> dict[str, Any]:
        body = {"approve": approve, "answer": answer}
        return dict(await self.request("POST", f"/v1/approvals/{segment(approval)}", body, repeatable=True))


def _blocking(
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncClient", P], T]:
    def call(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._runner.run(method(self._client, *args, **kwargs))

    call.__doc__ = method.__doc__
    return call


class SyncClient(Resources[Blocking]):
    """`Client` for programs without an event loop. Use one from one thread at a time."""

    def __init__(self, home: str | os.PathLike[str] | None = None, **options: Any) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._client = Client(home, **options)
        self.home = self._client.home

    def _link(self) -> Link:
        return Link(self._client, self._runner)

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
    retry = _blocking(Client.retry)
    run = _blocking(Client.run)
    turn = _blocking(Client.turn)
    wait = _blocking(Client.wait)
    stop = _blocking(Client.stop)
    approve = _blocking(Client.approve)
    deny = _blocking(Client.deny)
    answer = _blocking(Client.answer)
    session = _blocking(Client.session)
    remove_session = _blocking(Client.remove_session)
    get = _blocking(Client.get)
    request = _blocking(Client.request)

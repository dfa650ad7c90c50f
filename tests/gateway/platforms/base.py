"""What the stand-ins and the real servers share: one face for the tests, and a wire that can be cut."""

import asyncio
import inspect
import itertools
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from perdure.infra.temporal import free_port


async def eventually(condition, timeout=90):
    """Wait for a condition and return its value. The timeout only ends a hang."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.03)


def units(text):
    return len(text.encode("utf-16-le")) // 2


class Wire:
    """A TCP relay in front of a loopback port. While it is down, every connection is dropped."""

    def __init__(self, target):
        self.target, self.up, self._ends = target, True, set()

    async def open(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def _relay(self, reader, writer):
        async def copy(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)
                    await sink.drain()
            sink.close()

        if not self.up:
            return writer.transport.abort()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
        self._ends |= {writer, far_writer}
        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    def cut(self):
        self.up = False
        while self._ends:
            self._ends.pop().transport.abort()

    def close(self):
        self.cut()
        self._server.close()


PLACE = (52.52, 13.405)
CARD = ("Front Desk", "+15550123")
LINK = "https://example.com/page?a=1"
WRITER = "First Writer"  # of what is forwarded


@dataclass
class Shown:
    """A message from the agent. `to` is an account, or "group"."""

    to: str
    text: str
    buttons: list = field(default_factory=list)
    edits: int = 0
    id: object = None
    thread: object = None
    quiet: bool = False
    deleted: bool = False


@dataclass
class Said:
    """A message from a person. `file` is a name, a media type and bytes."""

    id: int
    text: str
    account: str
    group: bool = False
    mention: bool = False
    file: tuple | None = None
    voice: bool = False  # the file is a voice memo
    reply_to: "Said | Shown | None" = None
    forwarded: bool = False  # the text and the file are the WRITER's
    thread: "Said | None" = None  # the message that began it
    location: bool = False  # it is the PLACE
    contact: bool = False  # it is the CARD
    edits: "Said | None" = None
    odd: bool = False  # it is of a kind that cannot be read, such as a poll
    link: bool = False  # the text is a label for the LINK
    names: bool = False  # it ends by mentioning the stranger
    at: float = field(default_factory=time.time)


class Platform:
    user, stranger = "1001", "1002"
    groups = takes_files = gives_files = throttles = True
    # What it has of: reply, forward, thread, private thread, location, contact, edit, odd, link, names, voice,
    # voice note, menu, history, quiet.
    has = frozenset()
    keys: dict
    table: dict

    def __init__(self):
        self.shown, self.files, self.wires, self.faults = [], [], [], []
        self.said, self.voice_notes, self.menu = [], [], []
        self.throttle = 0  # how many of the next messages are answered with the platform's "too many requests"
        self._ids = itertools.count(1)

    async def wire(self, target):
        self.wires.append(await Wire(target).open())
        return self.wires[-1].port

    async def say(self, text, account=None, *, unheard=False, **more):
        """While the gateway is away, a message is `unheard`."""
        self.said.append(said := Said(next(self._ids), text, account or self.user, **more))
        await (self.keep(said) if unheard else self.push(said))
        return said

    async def keep(self, said):
        await self.push(said)

    async def refresh(self):
        """Bring `shown` and `files` up to date, on a real server."""

    async def texts(self, to=None):
        await self.refresh()
        return [each.text for each in self.shown if each.to == (to or self.user) and not each.deleted]

    def cut(self):
        for wire in self.wires:
            wire.cut()

    def mend(self):
        for wire in self.wires:
            wire.up = True

    async def close(self):
        for wire in self.wires:
            wire.close()


class StandIn(Platform):
    """A platform's API on loopback. What the real one would refuse is noted in `faults`, and fails the test."""

    tls = None
    lost_answer = None  # a status that takes the place of the answer to every message that was shown

    async def open(self):
        self.socket, self.blobs, self.hook_port, self._seen = None, {}, free_port(), {}
        app = web.Application(client_max_size=30_000_000)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self.tls).start()
        self.url = f"http://127.0.0.1:{await self.wire(self._runner.addresses[0][1])}"
        self.ws_url = self.url.replace("http", "ws")

    async def _handle(self, request):
        try:
            if request.path.startswith("/blob/"):
                return web.Response(body=self.blobs[request.path.rpartition("/")[2]])
            if request.headers.get("upgrade", "").lower() == "websocket":
                return await self._converse(request)
            is_json = request.content_type == "application/json" and await request.read()
            shown = len(self.shown)
            answer = await self.answer(request, await request.json() if is_json else await request.post())
        except (AssertionError, LookupError, ValueError) as error:
            self.faults.append(f"{request.method} {request.path}: {error!r}")
            return reply({}, 400)
        if self.lost_answer and len(self.shown) > shown:
            return reply({}, self.lost_answer)
        return answer if isinstance(answer, web.StreamResponse) else reply(answer)

    async def _converse(self, request):
        link = web.WebSocketResponse()
        await link.prepare(request)
        try:
            await self.greet(request, link)
            async for frame in link:
                if frame.type == aiohttp.WSMsgType.TEXT:
                    await self.hear(link, frame.json())
        finally:
            if self.socket is link:
                self.socket = None
        return link

    async def greet(self, request, link):
        self.socket = link

    async def hear(self, link, frame):
        pass

    def cut(self):
        super().cut()
        self.socket = None

    async def emit(self, frame):
        await (await eventually(lambda: self.socket and [self.socket]))[0].send_json(frame)

    async def hook(self, path="/", method="POST", **options):
        async with aiohttp.request(method, f"http://127.0.0.1:{self.hook_port}{path}", **options) as response:
            return response.status, await response.text()

    def blob(self, said):
        self.blobs[str(said.id)] = said.file[2]
        return f"{self.url}/blob/{said.id}"

    def throttled(self):
        self.throttle, was = max(0, self.throttle - 1), self.throttle
        return bool(was)

    async def keep(self, said):
        """It is in `said`, which is the history."""

    def show(self, to, text, buttons=(), key=None, **more):
        """Returns the message's number. One with a key that was used before is not shown again."""
        if key is None or key not in self._seen:
            self.shown.append(Shown(to, text, list(buttons), id=len(self.shown) + 1, **more))
            self._seen[key] = len(self.shown)
        return self._seen[key]

    def revise(self, number, text):
        self.shown[int(number) - 1].text = text
        self.shown[int(number) - 1].edits += 1

    def remove(self, number):
        self.shown[int(number) - 1].deleted = True

    async def close(self):
        await super().close()
        await self._runner.cleanup()


def reply(value, status=200, **headers):
    headers = {name.replace("_", "-"): text for name, text in headers.items()}
    return web.Response(
        body=json.dumps(value).encode(), status=status, headers=headers, content_type="application/json"
    )


class Webhook(StandIn):
    """`post(said, key)` signs with any key, and returns the status."""

    secret = "webhook-secret"

    async def push(self, said):
        assert await self.post(said, self.secret) == 200


class Real(Platform):
    """People on a real server, behind the same face as the stand-ins."""

    throttles = False

    def __init__(self, server):
        super().__init__()
        self.server = server


async def call(method, url, token="", **options):
    async with aiohttp.request(
        method, url, headers={"authorization": f"Bearer {token}"} if token else {}, **options
    ) as response:
        assert response.ok, await response.text()
        return await (response.json() if response.content_type == "application/json" else response.read())

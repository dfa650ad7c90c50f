"""Trials of what arrives from a chat platform."""

import asyncio
import io
import wave
from collections.abc import Iterator
from types import SimpleNamespace

import httpx2
from aiohttp import web

from benchmarks.trials import MB, Trial, limit
from benchmarks.trials.readers import MAIL
from perdure.core.errors import LimitError
from perdure.gateway import attachments, voice
from perdure.gateway.platforms.email import EmailAdapter
from perdure.gateway.web import serve_webhook
from perdure.infra.temporal import free_port
from perdure.schemas.gateway import Attachment, Incoming


def attached(count: int, size: int) -> None:
    platform = SimpleNamespace(download=lambda _: asyncio.sleep(0, bytes(size)))
    message = Incoming(chat="a", id="a", account="a", attachments=[Attachment(reference="a", name="a")] * count)
    attachments.Unpacker.require_few(message)
    for attachment in message.attachments:
        asyncio.run(attachments.download(platform, attachment))


async def hooked(size: int) -> None:
    async def handle(request: web.Request) -> web.Response:
        return web.json_response(await request.json())

    settings, listening = SimpleNamespace(listen="127.0.0.1", port=free_port()), asyncio.Event()
    server = asyncio.create_task(serve_webhook(settings, SimpleNamespace(connected=listening.set), handle))
    await listening.wait()
    async with httpx2.AsyncClient() as client:
        response = await client.post(f"http://127.0.0.1:{settings.port}/", content=b"{}".ljust(size))
    server.cancel()
    if response.status_code == 413:
        raise LimitError(response.text)
    response.raise_for_status()


def recorded(minutes: int) -> None:
    """As far as decoding, which needs no speech model."""
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(bytes(minutes * 60 * 8000))
    voice._samples(content.getvalue())


async def mailed(size: int) -> None:
    def fetch(uids: list[int], parts: list[str]) -> dict[int, dict[bytes, bytes]]:
        most = min(size, int(parts[0].removeprefix("BODY.PEEK[]<0.").rstrip(">")))
        return {uids[0]: {b"BODY[]<0>": (f"{MAIL}\n".encode() + (b"a" * 75 + b"\n") * (most // 76))[:most]}}

    taken: asyncio.Queue[Incoming] = asyncio.Queue()
    settings = SimpleNamespace(address="own@b.example", authserv_id="mx")
    await EmailAdapter(settings, {}, SimpleNamespace(receive=taken.put))._take(SimpleNamespace(fetch=fetch), 1, "1")
    if taken.empty():
        raise LimitError("The mail was passed over.")


def limits() -> Iterator[list[Trial]]:
    yield limit("a chat message's files", 20, lambda n: attached(n, 1))
    yield limit("a chat message's file, bytes", 20 * MB, lambda n: attached(1, n))
    yield limit("a webhook's body, bytes", 3 * MB, lambda n: asyncio.run(hooked(n)))
    yield limit("a recording, minutes", 30, recorded)
    yield limit("a mail, bytes", 30 * MB, lambda n: asyncio.run(mailed(n)))

"""HTTP for adapters: webhooks, plain JSON calls and bounded downloads."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp import web

from perdure.core.errors import LimitError, PerdureError
from perdure.core.settings.gateway import WebhookSettings
from perdure.gateway.adapter import Inbox
from perdure.gateway.faults import http_fault
from perdure.schemas.gateway import MAX_FILE_BYTES

MAX_WEBHOOK_BYTES = 3_000_000


def require_signature(given: str | None, expected: str) -> None:
    if not hmac.compare_digest((given or "").encode(errors="replace"), expected.encode()):
        raise web.HTTPForbidden


async def serve_webhook(
    settings: WebhookSettings,
    inbox: Inbox,
    handler: Callable[[web.Request], Awaitable[web.Response]],
    catch_up: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Answer on every path, since a proxy in front may keep or strip its own."""

    async def guarded(request: web.Request) -> web.Response:
        try:
            return await handler(request)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise web.HTTPBadRequest from None
        except PerdureError:  # not stored, so the platform should send it again
            raise web.HTTPServiceUnavailable from None

    app = web.Application(client_max_size=MAX_WEBHOOK_BYTES)
    app.router.add_route("*", "/{path:.*}", guarded)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        await web.TCPSite(runner, settings.listen, settings.port).start()
        if catch_up:
            await catch_up()
        inbox.connected()
        await asyncio.Future()
    finally:
        await runner.cleanup()


async def call(method: str, url: str, **options: Any) -> Any:
    async with aiohttp.request(method, url, **options) as response:
        await _check(response)
        return await response.json(content_type=None)


async def submit(method: str, url: str, **options: Any) -> str:
    """A call whose status says all. Its body is not parsed, so no change in that can pass for a failure."""
    async with aiohttp.request(method, url, **options) as response:
        await _check(response)
        with suppress(aiohttp.ClientError):
            return await response.text(errors="replace")
    return ""


async def fetch(url: str, **options: Any) -> bytes:
    async with aiohttp.request("GET", url, **options) as response:
        await _check(response)
        content = bytearray()
        async for chunk in response.content.iter_any():
            content += chunk
            if len(content) > MAX_FILE_BYTES:
                raise LimitError(f"A file may have {MAX_FILE_BYTES:,} bytes.")
        return bytes(content)


async def _check(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        raise http_fault(response.status, await response.text(errors="replace"), response.headers)

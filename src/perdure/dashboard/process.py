"""The dashboard's process: its pages on one port of loopback, and the Temporal UI behind its login on another."""

import asyncio
import fcntl
import json
import signal
import socket

import uvicorn
from starlette.types import Receive, Scope, Send

from perdure.client import Client
from perdure.core.home import Home, read_json, write_private
from perdure.core.logs import configure_logging
from perdure.core.secrets import Secrets
from perdure.core.settings.dashboard import DashboardSettings
from perdure.dashboard import addresses
from perdure.dashboard.addresses import Addresses
from perdure.dashboard.app import pages_app, temporal_app
from perdure.dashboard.logins import Logins
from perdure.dashboard.site import Site
from perdure.infra.temporal import reused_or_free_port

# A request waits this long for a worker that is being replaced.
_PATIENCE_SECONDS = 10


def run(home: Home, settings: DashboardSettings) -> None:
    configure_logging(Secrets(home))
    with addresses.lock_file(home).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        addresses.withdraw(home)
        try:
            pages, temporal = _listen(home, settings)
        except OSError as error:
            problem = f"The dashboard cannot listen on port {settings.port}: {error.strerror}. Change dashboard.port."
            addresses.publish(home, Addresses(settings=settings, problem=problem))
            signal.pause()
            return
        found = Addresses(settings=settings, port=pages.getsockname()[1], temporal_port=temporal.getsockname()[1])
        asyncio.run(_serve(home, found, [pages, temporal]))


def _listen(home: Home, settings: DashboardSettings) -> tuple[socket.socket, socket.socket]:
    """A home keeps its ports while they are free, since a browser's login is tied to them."""
    record = home.folder("stack") / "dashboard-ports.json"
    saved = read_json(record)
    ports = {"pages": settings.port or reused_or_free_port(saved.get("pages"))}
    pages = _listener(ports["pages"])
    ports["temporal"] = reused_or_free_port(saved.get("temporal"))
    temporal = _listener(ports["temporal"])
    write_private(record, json.dumps(ports))
    return pages, temporal


def _listener(port: int) -> socket.socket:
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _serve(home: Home, found: Addresses, listeners: list[socket.socket]) -> None:
    async with Client(home.path, autostart=False, patience=_PATIENCE_SECONDS) as client:
        site = Site(client, Logins(home), found)
        apps = {found.port: pages_app(site), found.temporal_port: temporal_app(site)}

        async def by_port(scope: Scope, receive: Receive, send: Send) -> None:
            await apps[scope["server"][1]](scope, receive, send)

        options = uvicorn.Config(
            by_port,
            log_config=None,
            access_log=False,  # it would hold the links' codes
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=1000,
            timeout_graceful_shutdown=1,
        )
        addresses.publish(home, found)
        await uvicorn.Server(options).serve(listeners)

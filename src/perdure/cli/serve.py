"""The command `perdure serve`."""

import asyncio
import ipaddress
import os
import socket
from secrets import token_urlsafe
from typing import Annotated

from cyclopts import Parameter, validators

from perdure.cli import new_home
from perdure.cli.output import Json, print_json, tell
from perdure.client import Client
from perdure.core import settings
from perdure.core.errors import SettingsError
from perdure.core.home import Home
from perdure.core.secrets import Secrets, save_key
from perdure.core.settings.server import ServerSettings

_KEY = "PERDURE_SERVER_KEY"
_SHORTEST_PUBLIC_KEY = 16


def serve(
    *,
    host: str | None = None,
    port: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))] = None,
    json: Json = False,
) -> None:
    """Offer the HTTP API until stopped. Its bearer token is PERDURE_SERVER_KEY, which is made if there is none.

    Parameters
    ----------
    host
        The address to listen on, if not server.host, which is 127.0.0.1.
    port
        The port, if not server.port, which is 8642. With 0, any free one.
    """
    home = Home.find()
    server = settings.load(home).server
    host = host or server.host
    if port is None:
        port = server.port
    token = _token(home)
    listener = _listen(host, port, token)
    new_home.write_defaults(home)
    asyncio.run(_run(listener, _url(host, listener), token, server, json))


def _token(home: Home) -> str:
    token = os.environ.get(_KEY, "").strip() or Secrets(home).get(_KEY)
    if not token:
        token = token_urlsafe(32)
        save_key(home, _KEY, token)
        tell(f"Made a token, and saved it as {_KEY} in {home.dotenv}.")
    return token


def _listen(host: str, port: int, token: str) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not ipaddress.ip_address(address[0]).is_loopback:
            if len(token) < _SHORTEST_PUBLIC_KEY:
                raise SettingsError(f"Beyond loopback, {_KEY} needs at least {_SHORTEST_PUBLIC_KEY} characters.")
            tell("This address is open to other machines and the API has no TLS. Put it behind a proxy that has.")
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise SettingsError(f"Cannot listen on {host}:{port}: {error.strerror}. Try --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, listener: socket.socket) -> str:
    port = listener.getsockname()[1]
    if ":" in host:
        return f"http://[{host}]:{port}"
    return f"http://{host}:{port}"


async def _run(listener: socket.socket, url: str, token: str, server: ServerSettings, json: bool) -> None:
    # These are slow to load, and `--help` needs neither.
    import uvicorn

    from perdure.api.app import build_app

    async with Client() as client:
        client.hand_over_keys()
        await client.stack.health()
        options = uvicorn.Config(
            build_app(client, token, server),
            log_level="warning",
            lifespan="off",
            ws="none",
            server_header=False,
            limit_concurrency=2000,
            timeout_graceful_shutdown=2,
        )
        tell(f"Serving on {url}. OpenAI clients use {url}/v1 and the model `perdure`.")
        if json:
            print_json({"url": url})
        await uvicorn.Server(options).serve([listener])

"""serve."""

import asyncio
import ipaddress
import os
import socket
from secrets import token_urlsafe
from typing import Annotated

from cyclopts import Parameter, validators

from perdure.cli.output import Json, print_json, tell
from perdure.client import Client
from perdure.core import settings
from perdure.core.errors import SettingsError
from perdure.core.home import Home
from perdure.core.secrets import Secrets, save_key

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
    import uvicorn

    from perdure.api.app import build_app

    home = Home.find()
    limits = settings.load(home).server
    host = host or limits.host
    port = limits.port if port is None else port
    if not (token := os.environ.get(_KEY, "").strip() or Secrets(home).get(_KEY)):
        save_key(home, _KEY, token := token_urlsafe(32))
        tell(f"Made a token, and saved it as {_KEY} in {home.dotenv}.")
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
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"

    async def listen() -> None:
        async with Client() as client:
            client.hand_over_keys()
            await client.get("/v1/health")
            options = uvicorn.Config(
                build_app(client, token, limits), log_level="warning", lifespan="off", ws="none",
                server_header=False, limit_concurrency=2000, timeout_graceful_shutdown=2,
            )  # fmt: skip
            tell(f"Serving on {url}. OpenAI clients use {url}/v1 and the model `perdure`.")
            if json:
                print_json({"url": url})
            await uvicorn.Server(options).serve([listener])

    asyncio.run(listen())

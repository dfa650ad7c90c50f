"""Signing in to an MCP server, in a browser on this machine or on another."""

import asyncio
import os
import sys
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

import httpx2

from perdure.cli.output import tell
from perdure.core.errors import PerdureError, UsageError
from perdure.core.home import Home
from perdure.core.mcp import oauth
from perdure.core.mcp.references import filled
from perdure.core.secrets import Secrets
from perdure.core.settings.mcp import McpServer

if TYPE_CHECKING:
    from mcp.client.oauth import OAuthError, UserAuth

_WAIT_SECONDS = 600
_LONGEST_LINE = 65536


def sign_in(home: Home, name: str, server: McpServer, scopes: list[str], browser: bool) -> None:
    if not server.url:
        raise UsageError(f"{name} is a program, which has no sign-in. It takes its keys from --env.")
    if server.has_own_token:
        raise UsageError(f"{name} has an Authorization header. To sign in, remove that from {home.config}.")
    from mcp.client.oauth import Challenge, OAuthError, authorize_in_browser

    oauth.prepare_store(home)
    auth = _auth(home, name, server)
    challenge = None
    if scopes:
        wanted = {"error": "insufficient_scope", "scope": " ".join(scopes)}
        challenge = Challenge(server_url=auth.server_url, params=wanted)
    guide = partial(_guide, browser=browser and _has_browser())
    try:
        asyncio.run(authorize_in_browser(auth, challenge, open_url=guide, timeout=_WAIT_SECONDS))
    except OAuthError as error:
        raise PerdureError(Secrets(home).redact(f"Not signed in to {name}. {_explained(name, error)}")) from None


def sign_out(home: Home, name: str, server: McpServer) -> Literal["absent", "revoked", "deleted"]:
    if not (server.url and Secrets(home).get(oauth.STORE_KEY)):
        return "absent"
    from mcp.client.oauth import OAuthError

    auth = _auth(home, name, server)
    try:
        if not asyncio.run(auth.get_tokens()):
            return "absent"
        return "revoked" if asyncio.run(auth.delete_tokens()) else "deleted"
    except OAuthError as error:
        raise PerdureError(f"The tokens of {name} could not be deleted: {error}.") from None


def _auth(home: Home, name: str, server: McpServer) -> "UserAuth":
    return oauth.sign_in_of(home, name, server, partial(filled, look_up=Secrets(home).get, place=home.dotenv))


def _has_browser() -> bool:
    """Without a display, `webbrowser` would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


async def _guide(start: str, browser: bool) -> None:
    """The SDK listens on a loopback port, where `start` leads to the link. A pasted address is passed on to it."""
    async with httpx2.AsyncClient(trust_env=False) as http:
        link = (await http.get(start)).headers["location"]
        tell(f"Open this link to sign in:\n\n{link}\n")
        tell("A browser on another machine ends on a page that does not load. Paste that page's address here.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        redirect = httpx2.URL(httpx2.URL(link).params["redirect_uri"])
        lines = _typed_lines()
        while True:
            pasted = (await lines.get()).strip(" \t\r'\"<>")
            place, _, query = pasted.partition("?")
            with suppress(httpx2.InvalidURL, httpx2.TransportError):
                if place.endswith(redirect.path) and (await http.get(f"{redirect}?{query}")).is_success:
                    return
            if pasted:
                tell("That is not where this link led. Paste the whole address, which starts with http://127.0.0.1.")


def _typed_lines() -> asyncio.Queue[str]:
    """From a thread that does not keep the program from ending, and holds no lock of `sys.stdin`."""
    lines: asyncio.Queue[str] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def read() -> None:
        with suppress(OSError, RuntimeError), open(0, "rb", buffering=0, closefd=False) as typed:
            while line := typed.readline(_LONGEST_LINE):
                loop.call_soon_threadsafe(lines.put_nowait, line.decode(errors="replace").rstrip("\n"))

    threading.Thread(target=read, daemon=True).start()
    return lines


def _explained(name: str, error: "OAuthError") -> str:
    from mcp.client.oauth import AuthorizationFailedError, OAuthUnavailableError, PreRegistrationRequiredError

    said = str(error).rstrip(".")
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"The server does not register clients by itself. Register one at {error.issuer} with the redirect address "
            f"{error.redirect_uri}, and set issuer, client_id and port under [mcp.{name}.oauth] in config.toml."
        )
    if error.reason == "access_denied":
        return "Access was denied in the browser."
    if error.reason == "insecure_server_url":
        return "Tokens go only over HTTPS, or to this machine. Give the server an https:// URL."
    if isinstance(error, AuthorizationFailedError | OAuthUnavailableError):
        return f"{said}. Run `perdure mcp login {name}` again."
    return f'{said}. If the server takes a key and not OAuth, add it with --header "Authorization: Bearer KEY".'

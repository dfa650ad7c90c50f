"""How one server is reached: its keys, its transport, and what a failure of either means."""

import os
import re
import shlex
from collections import deque
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx2

from perdure.core.mcp import oauth
from perdure.core.mcp.references import filled
from perdure.core.network import client_options
from perdure.core.secrets import REDACTED, redact
from perdure.core.settings.mcp import McpServer
from perdure.runtime import session_servers
from perdure.runtime.process import Runtime
from perdure.tools.tool import ToolError

if TYPE_CHECKING:
    from mcp.client import Transport

_MAX_EVENT_BYTES = 20_000_000
_SHORTEST_KEY = 8
# The SDK's words for an HTTP error whose body is not JSON-RPC.
_BARE_ERRORS = ("Server returned an error response", "Not Found")


class Endpoint:
    def __init__(self, runtime: Runtime, name: str, server: McpServer) -> None:
        self._runtime = runtime
        self._name = name
        self._server = server
        self._session = session_servers.values_for(runtime.home, server)
        self._tokens: deque[str] = deque(maxlen=8)
        self.log = runtime.home.logs / f"mcp-{re.sub(r'[^A-Za-z0-9_-]', '_', name)}.log"
        self.status = 0  # of the latest answer over HTTP

    def keys(self) -> list[str | None]:
        """What a connection was opened with. It is opened again when they change."""
        names = self._server.references
        if self._may_sign_in:
            names.append(oauth.STORE_KEY)
        return [self._look_up(name) for name in names]

    def redact(self, text: str) -> str:
        """Blank out the secrets that the home's .env does not know: OAuth tokens, and a session's keys."""
        for key in (*self._tokens, *(self._session.keys if self._session else [])):
            if len(key) >= _SHORTEST_KEY:
                text = text.replace(key, REDACTED)
        return text

    async def transport(self, stack: AsyncExitStack, sse: bool) -> "Transport":
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        if not self._server.url:
            return self._program(stack)
        self.status = 0
        url = self._filled(self._server.url)
        http = self._http_client(url, sse)
        if sse:

            def the_client(*_: Any, **__: Any) -> httpx2.AsyncClient:
                return http

            return sse_client(url, httpx_client_factory=the_client, max_sse_event_size=_MAX_EVENT_BYTES)
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES)

    def cause(self, error: BaseException) -> str:
        """Why a request failed and, where that is known, what the user can do."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = self._runtime.secrets.redact(self.redact(self._cause(error)))
        if not self._session:
            text = redact(text, [key for key in self.keys() if key and len(key) >= _SHORTEST_KEY])
        return text.rstrip(".")

    def _cause(self, error: BaseException) -> str:
        from mcp.client.oauth import AuthorizationRequiredError, OAuthError

        login = f"`perdure mcp login {self._name}`"
        if isinstance(error, TimeoutError):
            return "it did not answer in time"
        if isinstance(error, AuthorizationRequiredError) and error.reason == "insufficient_scope":
            scopes = error.challenge.scopes[:20] if error.challenge else ()
            flags = "".join(f" --scope {shlex.quote(scope)}" for scope in scopes)
            return f"the sign-in lacks a permission. Run `perdure mcp login {self._name}{flags}`"
        if isinstance(error, AuthorizationRequiredError) and error.reason != "no_tokens":
            return f"the sign-in has expired or was revoked. Run {login}"
        if isinstance(error, OAuthError) and not isinstance(error, AuthorizationRequiredError):
            return f"the sign-in could not be renewed ({error}). If that goes on, run {login}"
        if isinstance(error, AuthorizationRequiredError) or self.status in (401, 403):
            return self._refusal(login)
        if self.status >= 400 and (isinstance(error, httpx2.HTTPStatusError) or str(error) in _BARE_ERRORS):
            advice = ". Check its URL, which often ends in /mcp or /sse" if self.status in (404, 405) else ""
            return f"it answered {self._status_line}{advice}"
        return str(error) or type(error).__name__

    def _refusal(self, login: str) -> str:
        refused = f"it refused access ({self._status_line})"
        if self._session:
            return (
                f"{refused}. Check its token in the editor. "
                "If it needs a sign-in, add it with `perdure mcp add` and run `perdure mcp login`"
            )
        if references := self._server.references:
            check = f"{refused}. Check {' and '.join(references)} in {self._runtime.home.dotenv}"
            return check if self._server.has_own_token else f"{check}, or run {login}"
        return f'{refused}. Run {login}, or add it again with --replace --header "Authorization: Bearer TOKEN"'

    @property
    def _status_line(self) -> str:
        return f"HTTP {self.status} {httpx2.codes.get_reason_phrase(self.status)}".strip()

    @property
    def _may_sign_in(self) -> bool:
        return bool(self._server.url) and not self._server.has_own_token and not self._session

    def _program(self, stack: AsyncExitStack) -> "Transport":
        from mcp.client.stdio import StdioServerParameters, stdio_client

        server = self._server
        # The SDK adds only HOME, PATH and the like, so the server sees no key that it was not given.
        program = StdioServerParameters(
            command=os.path.expanduser(self._filled(server.command)),
            args=[self._filled(each) for each in server.args],
            env={name: self._filled(value) for name, value in server.env.items()},
            cwd=Path(self._filled(server.cwd) or "~").expanduser(),
        )
        return stdio_client(program, stack.enter_context(self.log.open("w")))

    def _http_client(self, url: str, sse: bool) -> httpx2.AsyncClient:
        async def note(response: httpx2.Response) -> None:
            # Streamable HTTP has an optional GET, which many servers refuse.
            if sse or response.request.method == "POST":
                self.status = response.status_code
            token = response.request.headers.get("authorization", "").partition(" ")[2]
            if token not in self._tokens:
                self._tokens.append(token)

        auth = None
        if self._may_sign_in and self._look_up(oauth.STORE_KEY):
            auth = oauth.sign_in_of(self._runtime.home, self._name, self._server, self._filled)
        headers = {name: self._filled(value) for name, value in self._server.headers.items()}
        hooks = {"response": [note]}
        return httpx2.AsyncClient(headers=headers, auth=auth, timeout=None, event_hooks=hooks, **client_options(url))

    def _look_up(self, name: str) -> str | None:
        if not self._session:
            return self._runtime.secrets.get(name)
        if name not in self._session.values:
            self._session = session_servers.values_for(self._runtime.home, self._server) or self._session
        return self._session.values.get(name)

    def _filled(self, text: str) -> str:
        if self._session and not all(self.keys()):
            raise ToolError("its settings came with a message, and are not on this machine. Send the message again")
        return filled(text, self._look_up, self._runtime.home.dotenv)

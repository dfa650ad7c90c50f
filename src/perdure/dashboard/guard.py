"""What every request passes first: its Host and Origin, the login, the rate and the size of its body."""

import re
from collections.abc import Mapping

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure.core.allowance import Allowance
from perdure.core.web_apps import limited, too_large
from perdure.dashboard.rendering import problem
from perdure.dashboard.site import Site

KEY_HEADER = "x-perdure-key"
MAX_BODY_BYTES = 60_000_000
LOGGED_OUT = "Run `perdure dashboard`, and open the link that it prints."
_REQUESTS_PER_MINUTE = 6000
_STRANGERS_PER_MINUTE = 600
# With any port, for a tunnel.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_FOR_ALL = {
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, site: Site, headers: Mapping[str, str], needs_key: bool) -> None:
        """An answer gets those of the `headers` that it lacks."""
        self._app = app
        self._site = site
        self._headers = _FOR_ALL | dict(headers)
        self._needs_key = needs_key
        self._proxy = site.addresses.settings.url.rstrip("/").lower()
        self._allowance = Allowance(_REQUESTS_PER_MINUTE)
        self._strangers = Allowance(_STRANGERS_PER_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        app = self._refuse_foreign(request) or self._refuse_stranger(request) or self._app
        await app(scope, limited(receive, MAX_BODY_BYTES), with_headers)

    def _refuse_foreign(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        is_loopback = bool(_LOOPBACK.fullmatch(host))
        if not is_loopback and not (self._proxy and host == self._proxy.partition("://")[2]):
            return problem(request, 403, "The dashboard does not answer under this name. See dashboard.url.")
        origin = request.headers.get("origin")
        if origin is None and request.method in ("GET", "HEAD"):
            return None
        if not origin or origin.lower() not in (self._proxy, f"http://{host}" if is_loopback else self._proxy):
            return problem(request, 403, "The request does not come from the dashboard's own pages.")
        return None

    def _refuse_stranger(self, request: Request) -> Response | None:
        path = request.scope["path"]
        is_read = request.method in ("GET", "HEAD")
        login = self._site.logins.find(request.cookies.get(self._site.cookie, ""))
        if wait := (self._allowance if login else self._strangers).take():
            return problem(request, 429, f"Too many requests. Wait {wait} s.")
        if is_read and self._needs_key and (path == "/login" or path.startswith("/static/")):
            return None
        if not login or (self._needs_key and not is_read and not login.has_key(request.headers.get(KEY_HEADER, ""))):
            return problem(request, 401, f"This browser is not logged in. {LOGGED_OUT}")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return problem(request, 413, str(too_large(MAX_BODY_BYTES)))
        request.state.owner = login.owner
        return None

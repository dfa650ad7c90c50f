"""What every request passes first: the token, the rate and the size of its body."""

import hmac
import math
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure.api.errors import error_response, response_for
from perdure.core.errors import LimitError
from perdure.core.settings.server import ServerSettings

WEBHOOKS = "/hooks/"
MAX_WEBHOOK_BYTES = 4_000_000
_STRANGERS_PER_MINUTE = 60


class Allowance:
    """A token bucket that holds a minute's worth."""

    def __init__(self, per_minute: int) -> None:
        self._most = per_minute
        self._left = float(per_minute)
        self._at = time.monotonic()

    def take(self) -> int:
        """0 if a request may pass, or else the seconds until one may."""
        now = time.monotonic()
        self._left = min(self._most, self._left + (now - self._at) * self._most / 60)
        self._at = now
        if self._left < 1:
            return math.ceil((1 - self._left) * 60 / self._most)
        self._left -= 1
        return 0


class Guard:
    def __init__(self, app: ASGIApp, token: str, limits: ServerSettings) -> None:
        self._app = app
        self._token = token.encode()
        self._most_bytes = limits.max_body_bytes
        # Apart, so that those without the token cannot use up the owner's share.
        self._allowances = {True: Allowance(limits.requests_per_minute), False: Allowance(_STRANGERS_PER_MINUTE)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        known = scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), self._token)
        # A webhook's route checks its signature, and counts only the deliveries that have a good one.
        is_webhook = scope["method"] == "POST" and scope["path"].startswith(WEBHOOKS)
        most_bytes = min(self._most_bytes, MAX_WEBHOOK_BYTES) if is_webhook else self._most_bytes
        too_large = f"A request may have {most_bytes:,} bytes."
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > most_bytes:
                raise LimitError(too_large)
            return message

        app = self._app
        if not is_webhook and (wait := self._allowances[known].take()):
            app = error_response(429, "rate_limit", f"Too many requests. Wait {wait} s.", {"retry-after": str(wait)})
        elif not known and not is_webhook:
            hint = "Send PERDURE_SERVER_KEY in the header `Authorization: Bearer KEY`."
            app = error_response(401, "unauthorized", hint, {"www-authenticate": "Bearer"})
        elif int(headers.get("content-length", 0)) > most_bytes:
            app = response_for(LimitError(too_large))
        await app(scope, counted, send)

"""What every request passes first: the token, the rate and the size of its body."""

import hmac

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from perdure.api.errors import error_response, response_for
from perdure.core.allowance import Allowance
from perdure.core.settings.server import ServerSettings
from perdure.core.web_apps import limited, too_large

WEBHOOKS = "/hooks/"
MAX_WEBHOOK_BYTES = 4_000_000
_STRANGERS_PER_MINUTE = 60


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
        app = self._app
        if not is_webhook and (wait := self._allowances[known].take()):
            app = error_response(429, "rate_limit", f"Too many requests. Wait {wait} s.", {"retry-after": str(wait)})
        elif not known and not is_webhook:
            hint = "Send PERDURE_SERVER_KEY in the header `Authorization: Bearer KEY`."
            app = error_response(401, "unauthorized", hint, {"www-authenticate": "Bearer"})
        elif int(headers.get("content-length", 0)) > most_bytes:
            app = response_for(too_large(most_bytes))
        await app(scope, limited(receive, most_bytes), send)

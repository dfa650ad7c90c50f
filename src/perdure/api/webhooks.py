"""Signed deliveries from other services. They need no token: the signature says who sent them."""

import hashlib
import hmac
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from standardwebhooks import Webhook as StandardWebhook
from standardwebhooks import WebhookVerificationError

from perdure.api.dependencies import CurrentServer
from perdure.api.errors import error_response
from perdure.api.guard import WEBHOOKS
from perdure.core import settings
from perdure.core.allowance import Allowance
from perdure.core.errors import LimitError, SettingsError
from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.core.settings.webhooks import Webhook
from perdure.core.text import storable_json

log = logging.getLogger(__name__)
router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Delivery:
    id: str
    kind: str
    value: object


@router.post(WEBHOOKS + "{name}")
async def receive(name: str, request: Request, server: CurrentServer) -> Response:
    """The answer is 202 only once the delivery is stored."""
    home = Home.find()
    body = await request.body()
    try:
        hook = settings.load(home).webhooks.get(name)
        delivery = hook and _verified(hook, Secrets(home).get(hook.secret_env), request.headers, body)
    except SettingsError as error:
        log.warning("A delivery to the webhook %r was refused: %s", name[:100], error)
        return error_response(503, "settings", "The webhook is not set up. The output of `perdure serve` says why.")
    if not hook or not delivery:
        return error_response(401, "unauthorized", "There is no such webhook, or the signature is wrong or too old.")

    allowance = server.webhook_allowances.setdefault((name, hook.per_minute), Allowance(hook.per_minute))
    if wait := allowance.take():
        return error_response(429, "rate_limit", f"Too many deliveries. Wait {wait} s.", {"retry-after": str(wait)})
    is_greeting = hook.signature == "github" and delivery.kind == "ping"
    if is_greeting or (hook.events and delivery.kind not in hook.events):
        return JSONResponse({"status": "ignored"})
    key = f"webhook:{hashlib.sha256(f'{name} {delivery.id}'.encode()).hexdigest()}"
    sent = await server.client.workflows.signal(name, delivery.value, key=key)
    return JSONResponse({"status": "duplicate" if sent.duplicate else "stored"}, 202)


def _verified(hook: Webhook, secret: str | None, headers: Mapping[str, str], body: bytes) -> Delivery | None:
    if not secret:
        raise SettingsError(f"{hook.secret_env} is not set.")
    if hook.signature == "github":
        return _from_github(secret, headers, body)
    return _standard(secret, headers, body)


def _from_github(secret: str, headers: Mapping[str, str], body: bytes) -> Delivery | None:
    signature = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    if not hmac.compare_digest(signature.encode(), headers.get("x-hub-signature-256", "").encode()):
        return None
    text = body.decode(errors="replace")
    if headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        text = parse_qs(text).get("payload", [text])[0]
    return Delivery(headers.get("x-github-delivery") or signature, headers.get("x-github-event", ""), _value_of(text))


def _standard(secret: str, headers: Mapping[str, str], body: bytes) -> Delivery | None:
    try:
        verifier = StandardWebhook(secret)
    except Exception as error:  # it has no common class for these
        raise SettingsError("The secret is not base64.") from error
    try:
        verifier.verify(body, dict(headers), json_parse=False)
    except WebhookVerificationError:
        return None
    value = _value_of(body.decode(errors="replace"))
    kind = value.get("type", "") if isinstance(value, dict) else ""
    return Delivery(headers["webhook-id"], str(kind), value)


def _value_of(text: str) -> object:
    """What is not JSON, or is nested too deeply to be stored as that, stays text."""
    try:
        return storable_json(json.loads(text))
    except (ValueError, RecursionError, LimitError):
        return text

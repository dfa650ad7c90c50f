"""One call to a model, over whichever protocol it speaks. Waiting and trying again is the caller's business."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import httpx2

from perdure.core import local_model
from perdure.core.errors import PerdureError
from perdure.core.home import Home
from perdure.core.pricing import cost_of
from perdure.core.providers import PROVIDERS
from perdure.core.secrets import Secrets
from perdure.core.settings.model import ModelChoice
from perdure.core.usage import Usage
from perdure.llm import protocols, repair, tokens
from perdure.llm.advice import advice_for
from perdure.llm.connections import Connections, Endpoint, bodies_to
from perdure.llm.errors import (
    KeyRefusedError,
    ModelError,
    ModelUnavailableError,
    OutOfCreditError,
    RateLimitError,
    RefusedError,
    StalledError,
)
from perdure.llm.lookup import Lookup
from perdure.llm.rate_limits import Keys, Pacing
from perdure.llm.types import PieceKind, Reply, Request

Choice = TypeVar("Choice", bound=ModelChoice)
OnPiece = Callable[[PieceKind, str], Awaitable[None]]
MAX_REPLY_CHARACTERS = 50_000_000
_LOADING_SECONDS = 20
_ABOUT_THE_REQUEST = re.compile(r"\b(model|item)\b", re.I)  # and so not about the path
_NO_KEY = "none"  # the SDKs want one


def digest_of(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:16]


@dataclass
class Attempt:
    """How far a call has got. If it is abandoned, this is all there is to tell what it cost."""

    on_piece: OnPiece | None = None
    in_flight: bool = False  # sent, and not refused
    characters: int = 0
    usage: Usage | None = None
    request_digest: str = ""
    _deadline: asyncio.Timeout | None = field(default=None, repr=False)
    _patience: float = 0

    def note_body(self, body: bytes) -> None:
        self.request_digest = digest_of(body)

    def deadline(self, seconds: float) -> asyncio.Timeout:
        """A time limit that each advance renews."""
        self._patience = seconds
        self._deadline = asyncio.timeout(seconds)
        return self._deadline

    async def piece(self, kind: PieceKind, text: str) -> None:
        if self.on_piece and text:
            await self.on_piece(kind, text)

    def advance(self, characters: int, usage: Usage | None = None) -> None:
        self.characters += characters
        self.usage = usage or self.usage
        if self.characters > MAX_REPLY_CHARACTERS:
            raise ModelError(f"The reply passed the limit of {MAX_REPLY_CHARACTERS:,} characters.")
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + self._patience)


class Models:
    """A worker's way to call any model. It holds the connections, keys and rate limits that turns share."""

    def __init__(self, home: Home, secrets: Secrets) -> None:
        self._home = home
        self._secrets = secrets
        self._connections = Connections(home)
        self._lookup = Lookup()
        self._keys = Keys()
        self._pacing = Pacing()
        self._without_responses: set[str] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def describe(self, model: Choice, load: bool = True) -> Choice:
        """A resolved model, with the window and the price that its server gives. See `Lookup.describe`."""
        if model.provider in ("", "local"):
            return model
        try:
            endpoints = await self._endpoints(model)
            return await self._lookup.describe(model, endpoints[0], load)
        except ModelError:
            return model  # the call itself reports it

    async def served_names(self, model: ModelChoice) -> list[str]:
        endpoints = await self._endpoints(model)
        return list(await self._lookup.models(model, endpoints[0]))

    async def ask(
        self, model: ModelChoice, request: Request, attempt: Attempt | None = None, urgent: bool = False
    ) -> Reply:
        """A complete, priced reply, or a ModelError. `urgent` calls skip the queue for a rate limit."""
        try:
            endpoints = await self._endpoints(model)
            await self._pacing.wait(model, urgent)
            reply = await self._with_any_key(model, endpoints, request, attempt or Attempt())
        except ModelError as error:
            if isinstance(error, ModelUnavailableError) and error.retry_after:
                self._pacing.pause(model, error.retry_after)
            said = f"{model.label}: {str(error).rstrip('.')}. {advice_for(model, error)}"
            error.args = (self._secrets.redact(said.strip()),)
            raise
        reply = repair.repaired(reply, request)
        usage = reply.usage
        if not usage.total_tokens:
            usage = Usage(tokens.in_request(request), tokens.in_messages([reply.message]), cost=usage.cost)
        return replace(reply, usage=replace(usage, cost=cost_of(model, usage)))

    async def body_of(self, model: ModelChoice, request: Request) -> bytes:
        """The bytes that `ask` would send. Nothing is sent."""
        bodies: list[bytes] = []
        endpoint = Endpoint(model.base_url or "http://nowhere.invalid", _NO_KEY, self._connections.nowhere)
        connected = await protocols.connect(model, endpoint)
        with bodies_to(bodies.append), suppress(RefusedError):
            await connected.stream(request, Attempt())
        return bodies[0]

    async def close(self) -> None:
        await self._connections.close()

    async def _with_any_key(
        self, model: ModelChoice, endpoints: list[Endpoint], request: Request, attempt: Attempt
    ) -> Reply:
        """The next key takes over at once from one that is limited, spent or revoked."""
        errors: list[ModelError] = []
        for endpoint in endpoints:
            try:
                return await self._over_any_protocol(model, endpoint, request, attempt)
            except (RateLimitError, OutOfCreditError, KeyRefusedError) as error:
                retry_after = error.retry_after if isinstance(error, RateLimitError) else 0
                self._keys.rest(endpoint.key, retry_after)
                errors.append(error)
                if attempt.in_flight:
                    break
        limited = [error for error in errors if isinstance(error, RateLimitError)]
        if limited:
            raise min(limited, key=lambda error: error.retry_after)
        raise errors[0]

    async def _over_any_protocol(
        self, model: ModelChoice, endpoint: Endpoint, request: Request, attempt: Attempt
    ) -> Reply:
        """`openai` with an address of the user's may be a compatible server that knows only chat completions."""
        is_guess = model.protocol == "responses" and not model.api and model.base_url != PROVIDERS["openai"].base_url
        if not is_guess:
            return await self._stream(model, endpoint, request, attempt)
        if model.base_url not in self._without_responses:
            try:
                return await self._stream(model, endpoint, request, attempt)
            except RefusedError as error:
                if error.status not in (404, 405, 501) or _ABOUT_THE_REQUEST.search(str(error)):
                    raise
        reply = await self._stream(model.model_copy(update={"api": "chat"}), endpoint, request, attempt)
        self._without_responses.add(model.base_url)
        return reply

    async def _stream(self, model: ModelChoice, endpoint: Endpoint, request: Request, attempt: Attempt) -> Reply:
        connected = await protocols.connect(model, endpoint)
        attempt.in_flight = True
        try:
            async with attempt.deadline(model.timeout):
                with bodies_to(attempt.note_body):
                    return await connected.stream(request, attempt)
        except TimeoutError:
            raise StalledError(f"The model wrote nothing for {model.timeout:g} s (model.timeout).") from None
        except ModelError:
            attempt.in_flight = bool(attempt.characters or attempt.usage)
            raise

    async def _endpoints(self, model: ModelChoice) -> list[Endpoint]:
        """One for each key, the best first."""
        if model.provider == "local":
            return [await self._local_endpoint(model)]
        keys = [_NO_KEY]
        if model.key_env:
            keys = self._secrets.keys(model.key_env)
        if not keys or not all(key.isascii() and key.isprintable() for key in keys):
            raise ModelError(f"{model.key_env} is not set, or holds characters that no key has. Check the home's .env.")
        http = self._connections.to(model, model.base_url)
        return [Endpoint(model.base_url, key, http) for key in self._keys.in_order(keys)]

    async def _local_endpoint(self, model: ModelChoice) -> Endpoint:
        try:
            address, key = await local_model.endpoint(self._home, model.name, model.context_window)
        except TimeoutError as error:
            raise ModelUnavailableError("The local model is still loading; see `perdure logs model`.") from error
        except PerdureError as error:
            raise ModelError(str(error)) from error
        http = self._connections.to(model, address)
        # A model that is loading is no outage worth a notice, for the first while.
        for _ in range(_LOADING_SECONDS * 4):
            with suppress(httpx2.HTTPError):
                health = await http.get(httpx2.URL(address).join("/health"))
                if health.is_success:
                    break
            await asyncio.sleep(0.25)
        return Endpoint(address, key, http)

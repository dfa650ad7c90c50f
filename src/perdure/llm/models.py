"""One call to a model, through the openai SDK. Retrying is the caller's business."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

import httpx2
import openai
from pydantic_core import to_json

from perdure.core import local_model
from perdure.core.errors import PerdureError
from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.core.settings.model import ModelChoice
from perdure.core.usage import Usage
from perdure.llm.errors import ModelAwayError, ModelError, classify
from perdure.llm.stream import Assembler, Reply
from perdure.llm.transcript import Message, estimate_tokens

OnPiece = Callable[[str, str], Awaitable[None]]
_LOCAL_REPLY_TOKENS = 1024
_LOADING_SECONDS = 20
_LONGEST_SHARED_PAUSE = 60


class Models:
    def __init__(self, home: Home, secrets: Secrets) -> None:
        self._home = home
        self._secrets = secrets
        self._http = openai.DefaultAsyncHttpxClient(limits=httpx2.Limits(max_connections=1000))
        self._clients: dict[tuple[str, str], openai.AsyncOpenAI] = {}
        # Rate limits are shared by every turn in this worker, by the provider's address.
        self._paused_until: dict[str, float] = {}
        self._next_slot: dict[str, float] = {}

    async def ask(
        self,
        model: ModelChoice,
        messages: list[Message],
        *,
        tools: list[dict[str, Any]] | None = None,
        schema: dict[str, Any] | None = None,
        on_piece: OnPiece | None = None,
        urgent: bool = False,
    ) -> Reply:
        """A complete reply from a resolved model, or a ModelError. `urgent` calls skip the queue for a rate limit."""
        body = _body(model, messages, tools, schema)
        try:
            client = await self._client(model)
            await self._pace(model, urgent)
            if model.provider == "local":
                await self._until_loaded(client)
            reply = await _stream(client, model, body, on_piece)
        except ModelError as error:
            if isinstance(error, ModelAwayError) and error.retry_after:
                self._paused_until[model.base_url] = time.monotonic() + min(error.retry_after, _LONGEST_SHARED_PAUSE)
            error.args = (self._secrets.redact(f"{model.label}: {error}"),)
            raise
        if not reply.usage.total_tokens:
            written = [reply.text, *(call.arguments for call in reply.calls)]
            reply = replace(
                reply, usage=Usage(estimate_tokens(messages), estimate_tokens(written), 0, reply.usage.cost)
            )
        return reply

    async def close(self) -> None:
        await self._http.aclose()

    async def _client(self, model: ModelChoice) -> openai.AsyncOpenAI:
        address, key = model.base_url, self._secrets.get(model.key_env) if model.key_env else "none"
        if model.provider == "local":
            try:
                address, key = await local_model.endpoint(self._home, model.name, model.context_window)
            except TimeoutError as error:
                raise ModelAwayError("The local model is still loading; see `perdure logs model`.") from error
            except PerdureError as error:
                raise ModelError(str(error)) from error
        if not key or not key.isascii() or not key.isprintable():
            raise ModelError(f"{model.key_env} is not set, or holds characters that no key has. Check the home's .env.")
        if (address, key) not in self._clients:
            self._clients[address, key] = openai.AsyncOpenAI(
                base_url=address, api_key=key, max_retries=0, http_client=self._http
            )
        return self._clients[address, key]

    async def _until_loaded(self, client: openai.AsyncOpenAI) -> None:
        """A model that is loading is no outage worth a notice, for the first while."""
        for _ in range(_LOADING_SECONDS * 4):
            with suppress(httpx2.HTTPError):
                if (await self._http.get(client.base_url.join("/health"))).is_success:
                    return
            await asyncio.sleep(0.25)

    async def _pace(self, model: ModelChoice, urgent: bool) -> None:
        now = time.monotonic()
        start = max(now, self._paused_until.get(model.base_url, 0))
        if model.requests_per_minute:
            slot = max(start, self._next_slot.get(model.base_url, 0))
            self._next_slot[model.base_url] = slot + 60 / model.requests_per_minute
            start = start if urgent else slot
        if start > now:
            await asyncio.sleep(start - now)


def _body(
    model: ModelChoice, messages: list[Message], tools: list[dict[str, Any]] | None, schema: dict[str, Any] | None
) -> dict[str, Any]:
    body: dict[str, Any] = {"messages": messages, "stream_options": {"include_usage": True}}
    local = model.provider == "local"
    if tools:
        body["tools"] = tools
        if local and model.lean:  # a small model follows a right call with made-up ones
            body["parallel_tool_calls"] = False
    if schema:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    if limit := model.max_output_tokens or (_LOCAL_REPLY_TOKENS if local else 0):
        body["max_completion_tokens" if model.provider == "openai" else "max_tokens"] = limit
    if model.temperature is not None or local:
        body["temperature"] = model.temperature or 0
    return body | model.extra_body


async def _stream(
    client: openai.AsyncOpenAI, model: ModelChoice, body: dict[str, Any], on_piece: OnPiece | None
) -> Reply:
    # The SDK walks typed arguments in Python, which is slow on a long transcript, so it is handed the bytes.
    # Its event parser hides [DONE], by which a finished stream is told from a cut one, so the bytes are read here.
    content = to_json({"model": model.name, "stream": True} | body)
    options: openai.RequestOptions = {"timeout": httpx2.Timeout(model.timeout, connect=15)}
    assembler = Assembler()
    try:
        response = await client.post(
            "/chat/completions", cast_to=httpx2.Response, content=content, options=options, stream=True
        )
        async with aclosing(response):
            if "text/html" in response.headers.get("content-type", ""):
                raise ModelError(f"{model.base_url} answered with a web page. The address usually ends in /v1.")
            async for data in response.aiter_bytes():
                for kind, piece in assembler.feed(data):
                    if on_piece:
                        await on_piece(kind, piece)
    except openai.APIStatusError as error:
        raise classify(error.status_code, error.body or error.message, error.response.headers) from error
    except (openai.APIConnectionError, httpx2.HTTPError) as error:
        cause = error.__cause__ or error
        raise ModelAwayError(f"The connection failed ({str(cause) or type(cause).__name__}).") from error
    return assembler.finish()

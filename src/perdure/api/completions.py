"""OpenAI's chat completions. One request is one turn, with all its tool calls."""

import asyncio
import hashlib
import json
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from perdure.api.guard import error_response
from perdure.api.messages import CompletionRequest
from perdure.client import Client, Turn
from perdure.core.errors import NotFoundError, PerdureError, UsageError
from perdure.core.settings import describe
from perdure.streaming import GrowingText

SESSION_HEADER = "x-perdure-session"
_REMEMBERED = 10_000
_KEEP_ALIVE_SECONDS = 15


class Completions:
    def __init__(self, risky: str) -> None:
        self._risky = risky
        # A client sends the whole conversation each time. One that was answered here goes on in its session.
        self._sessions: OrderedDict[bytes, str] = OrderedDict()

    async def answer(self, client: Client, request: Request) -> Response:
        try:
            body = CompletionRequest.model_validate_json(await request.body())
        except ValidationError as error:
            raise UsageError(describe(error)) from error
        said = body.conversation()
        key = request.headers.get("idempotency-key")
        session = request.headers.get(SESSION_HEADER) or await self._session_for(client, said[:-1], key)
        profile = {"instructions": body.instructions, "answer_schema": body.answer_schema}
        profile_rights = {"risky": self._risky, "attended": False}
        turn = await client.submit(
            said[-1]["content"], images=said[-1]["images"], session=session, key=key, profile=profile | profile_rights
        )
        head = {"id": f"chatcmpl-{turn.turn}", "created": int(time.time()), "model": body.model}
        # Sending a failed request again would run its commands again.
        headers = {SESSION_HEADER: turn.session, "x-perdure-turn": turn.turn, "x-should-retry": "false"}
        if body.stream:
            chunks = _kept_alive(self._chunks(client, turn, body, head))
            return StreamingResponse(chunks, 200, headers | {"cache-control": "no-store"}, "text/event-stream")
        try:
            turn = await client.wait(turn.turn)
        except PerdureError as error:
            return error_response(error.http_status, error.code, str(error), headers)
        if turn.status != "completed":
            return error_response(502, turn.status, turn.error or "The turn was stopped.", headers)
        self._remember(client, said, turn.reply or "", turn.session)
        choice = {"index": 0, "message": {"role": "assistant", "content": turn.reply or ""}, "finish_reason": "stop"}
        whole = head | {"object": "chat.completion", "choices": [choice], "usage": _usage(turn)}
        return Response(json.dumps(whole), 200, headers, "application/json")

    async def _chunks(
        self, client: Client, turn: Turn, body: CompletionRequest, head: dict[str, Any]
    ) -> AsyncIterator[Any]:
        head = head | {"object": "chat.completion.chunk"}

        def chunk(finish: str | None = None, **delta: str) -> dict[str, Any]:
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk(role="assistant", content="")
        text = GrowingText()
        sent = ""
        try:
            async with aclosing(client.follow(turn.turn)) as events:
                async for event in events:
                    if event.kind == "end":
                        turn = Turn.of(event.data)
                    elif not body.answer_schema and (piece := text.add(event)):
                        sent += piece
                        yield chunk(content=piece)
            if turn.status != "completed":
                raise PerdureError(turn.error or "The turn was stopped.")
        except PerdureError as error:
            yield {"error": {"code": error.code, "type": error.code, "message": str(error)}}
            return
        if not sent and (sent := turn.reply or ""):
            yield chunk(content=sent)
        self._remember(client, body.conversation(), sent, turn.session)
        yield chunk("stop")
        if body.stream_options and body.stream_options.include_usage:
            yield head | {"choices": [], "usage": _usage(turn)}

    async def _session_for(self, client: Client, earlier: list[dict[str, Any]], key: str | None) -> str:
        if known := self._sessions.pop(_fingerprint(client, earlier), None):
            with suppress(NotFoundError):
                return str((await client.session(known, transcript=False))["id"])
        return str((await client.request("POST", "/v1/sessions", {"messages": earlier, "key": key}))["id"])

    def _remember(self, client: Client, said: list[dict[str, Any]], reply: str, session: str) -> None:
        answered = [*said, {"role": "assistant", "content": reply, "images": []}]
        self._sessions[_fingerprint(client, answered)] = session
        if len(self._sessions) > _REMEMBERED:
            self._sessions.popitem(last=False)


def _fingerprint(client: Client, said: list[dict[str, Any]]) -> bytes:
    essence = [(each["role"], each["content"].strip(), each["images"]) for each in said]
    return hashlib.sha256(json.dumps([client.owner, essence]).encode()).digest()


def _usage(turn: Turn) -> dict[str, Any]:
    counts = {name: turn.usage[name] for name in ("prompt_tokens", "completion_tokens", "total_tokens")}
    return counts | {"prompt_tokens_details": {"cached_tokens": turn.usage["cached_tokens"]}}


async def _kept_alive(chunks: AsyncIterator[Any]) -> AsyncIterator[str]:
    """Server-sent events, with comments in between so that a long command does not time the client out."""
    while True:
        coming = asyncio.ensure_future(anext(chunks, None))
        try:
            while not (await asyncio.wait([coming], timeout=_KEEP_ALIVE_SECONDS))[0]:
                yield ":\n\n"
        finally:
            coming.cancel()
        if (chunk := coming.result()) is None:
            break
        yield f"data: {json.dumps(chunk)}\n\n"
    yield "data: [DONE]\n\n"

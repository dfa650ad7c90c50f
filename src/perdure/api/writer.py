"""Writes one completion in OpenAI's form: whole, or as the events of a stream."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence

from fastapi import Response
from fastapi.sse import ServerSentEvent

from perdure.api.answers import (
    ApiError,
    ChatCompletion,
    ChatCompletionChunk,
    ChunkChoice,
    ChunkDelta,
    CompletionChoice,
    CompletionMessage,
    CompletionUsage,
    FinishReason,
    FunctionCall,
    ToolCall,
)
from perdure.api.client_calls import ClientCall
from perdure.api.messages import ChatCompletionRequest
from perdure.core.errors import PerdureError

_DONE = ServerSentEvent(raw_data="[DONE]")


class CompletionWriter:
    def __init__(self, name: str, request: ChatCompletionRequest) -> None:
        self._id = f"chatcmpl-{name}"
        self._created = int(time.time())
        self._model = request.model
        self._streams_usage = bool(request.stream_options and request.stream_options.include_usage)

    def whole(
        self, text: str, calls: Sequence[ClientCall], usage: CompletionUsage, headers: Mapping[str, str]
    ) -> Response:
        message = CompletionMessage(content=text, tool_calls=self._tool_calls(calls) or None)
        choice = CompletionChoice(message=message, finish_reason=_finish_reason(calls))
        answer = ChatCompletion(id=self._id, created=self._created, model=self._model, choices=[choice], usage=usage)
        return Response(answer.model_dump_json(), headers=headers, media_type="application/json")

    def opening(self) -> ServerSentEvent:
        return self._chunk([ChunkChoice(delta=ChunkDelta(role="assistant", content=""))])

    def piece(self, text: str) -> ServerSentEvent:
        return self._chunk([ChunkChoice(delta=ChunkDelta(content=text))])

    def closing(self, calls: Sequence[ClientCall], usage: CompletionUsage) -> Iterator[ServerSentEvent]:
        for call in self._tool_calls(calls):
            yield self._chunk([ChunkChoice(delta=ChunkDelta(tool_calls=[call]))])
        yield self._chunk([ChunkChoice(delta=ChunkDelta(), finish_reason=_finish_reason(calls))])
        if self._streams_usage:
            yield self._chunk([], usage)
        yield _DONE

    def failure(self, error: PerdureError) -> Iterator[ServerSentEvent]:
        yield _event(ApiError.saying(error.code, str(error)))
        yield _DONE

    def _tool_calls(self, calls: Sequence[ClientCall]) -> list[ToolCall]:
        return [self._tool_call(index, call) for index, call in enumerate(calls)]

    def _tool_call(self, index: int, call: ClientCall) -> ToolCall:
        """Its id is the same when a request is repeated with its Idempotency-Key."""
        digest = hashlib.sha256(f"{self._id} {index}".encode()).hexdigest()
        function = FunctionCall(name=call.name, arguments=call.arguments_json)
        return ToolCall(index=index, id=f"call_{digest[:24]}", function=function)

    def _chunk(self, choices: list[ChunkChoice], usage: CompletionUsage | None = None) -> ServerSentEvent:
        chunk = ChatCompletionChunk(id=self._id, created=self._created, model=self._model, choices=choices, usage=usage)
        return _event(chunk)


def _finish_reason(calls: Sequence[ClientCall]) -> FinishReason:
    if calls:
        return "tool_calls"
    return "stop"


def _event(data: ChatCompletionChunk | ApiError) -> ServerSentEvent:
    # In ASCII, since some clients also end a line at U+2028 and U+0085.
    return ServerSentEvent(raw_data=data.model_dump_json(ensure_ascii=True))

"""Writes one completion in OpenAI's form: whole, or as the events of a stream."""

import time
from collections.abc import Iterator, Mapping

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
)
from perdure.api.messages import ChatCompletionRequest
from perdure.core.errors import PerdureError

_DONE = ServerSentEvent(raw_data="[DONE]")


class CompletionWriter:
    def __init__(self, name: str, request: ChatCompletionRequest) -> None:
        self._id = f"chatcmpl-{name}"
        self._created = int(time.time())
        self._model = request.model
        self._streams_usage = bool(request.stream_options and request.stream_options.include_usage)

    def whole(self, text: str, usage: CompletionUsage, headers: Mapping[str, str]) -> Response:
        choice = CompletionChoice(message=CompletionMessage(content=text))
        answer = ChatCompletion(id=self._id, created=self._created, model=self._model, choices=[choice], usage=usage)
        return Response(answer.model_dump_json(), headers=headers, media_type="application/json")

    def opening(self) -> ServerSentEvent:
        return self._chunk([ChunkChoice(delta=ChunkDelta(role="assistant", content=""))])

    def piece(self, text: str) -> ServerSentEvent:
        return self._chunk([ChunkChoice(delta=ChunkDelta(content=text))])

    def closing(self, usage: CompletionUsage) -> Iterator[ServerSentEvent]:
        yield self._chunk([ChunkChoice(delta=ChunkDelta(), finish_reason="stop")])
        if self._streams_usage:
            yield self._chunk([], usage)
        yield _DONE

    def failure(self, error: PerdureError) -> Iterator[ServerSentEvent]:
        yield _event(ApiError.saying(error.code, str(error)))
        yield _DONE

    def _chunk(self, choices: list[ChunkChoice], usage: CompletionUsage | None = None) -> ServerSentEvent:
        chunk = ChatCompletionChunk(id=self._id, created=self._created, model=self._model, choices=choices, usage=usage)
        return _event(chunk)


def _event(data: ChatCompletionChunk | ApiError) -> ServerSentEvent:
    # In ASCII, since some clients also end a line at U+2028 and U+0085.
    return ServerSentEvent(raw_data=data.model_dump_json(ensure_ascii=True))

"""OpenAI's chat completions. One request is one turn, with all its calls of Perdure's tools."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import Response
from fastapi.sse import ServerSentEvent

from perdure.api import client_tools, open_webui_tasks
from perdure.api.answers import CompletionUsage
from perdure.api.client_calls import CallFilter, Reply
from perdure.api.conversation import Conversation
from perdure.api.errors import error_response, response_for
from perdure.api.event_stream import EventStream
from perdure.api.messages import ChatCompletionRequest
from perdure.api.sessions import SessionIndex
from perdure.api.writer import CompletionWriter
from perdure.client import Client, Turn
from perdure.core.errors import PerdureError
from perdure.schemas.submission import Risky
from perdure.streaming import GrowingText

_STOPPED = "The turn was stopped."


class Completions:
    def __init__(self, risky: Risky) -> None:
        self._risky = risky
        self._sessions = SessionIndex()

    async def answer(
        self, client: Client, request: ChatCompletionRequest, session: str | None, key: str | None
    ) -> Response:
        if not session and open_webui_tasks.is_task(request):
            return await open_webui_tasks.answer(client, request)
        conversation = Conversation.of(request.dialogue)
        session = session or await self._sessions.find_or_open(client, conversation.history, key)
        profile = {
            "instructions": _instructions(request),
            "answer_schema": request.answer_schema,
            "risky": self._risky,
            "attended": False,
            # The client's results are stored as user messages, and a web page must not pass for the user's word.
            "learn": not conversation.has_tool_results,
        }
        prompt = conversation.prompt
        turn = await client.submit(prompt.content, images=prompt.images, session=session, key=key, profile=profile)
        if request.stream:
            return EventStream(self._stream(client, request, conversation, turn), _headers(turn))
        return await self._whole(client, request, conversation, turn)

    async def _whole(
        self, client: Client, request: ChatCompletionRequest, conversation: Conversation, turn: Turn
    ) -> Response:
        writer = CompletionWriter(turn.turn, request)
        try:
            turn = await client.wait(turn.turn)
        except PerdureError as error:
            return response_for(error, _headers(turn))
        if turn.status != "completed":
            return error_response(502, turn.status, turn.error or _STOPPED, _headers(turn))
        reply = Reply.parse(turn.reply or "", _offered(request))
        self._sessions.remember(client.owner, conversation.answered(reply), turn.session)
        return writer.whole(reply.text, reply.calls, _usage(turn), _headers(turn))

    async def _stream(
        self, client: Client, request: ChatCompletionRequest, conversation: Conversation, turn: Turn
    ) -> AsyncGenerator[ServerSentEvent, None]:
        writer = CompletionWriter(turn.turn, request)
        yield writer.opening()
        offered = _offered(request)
        text = GrowingText()
        without_calls = CallFilter(offered)
        sent = ""
        try:
            async with aclosing(client.follow(turn.turn)) as events:
                async for event in events:
                    if event.kind == "end":
                        turn = Turn.of(event.data)
                    # What the model says between calls would not meet the schema.
                    elif not request.answer_schema and (piece := without_calls.add(text.add(event))):
                        sent += piece
                        yield writer.piece(piece)
            if turn.status != "completed":
                raise PerdureError(turn.error or _STOPPED)
        except PerdureError as error:
            for last in writer.failure(error):
                yield last
            return
        reply = Reply.parse(turn.reply or "", offered)
        rest = without_calls.finish()
        if not sent and not rest:
            rest = reply.text
        if rest:
            yield writer.piece(rest)
        self._sessions.remember(client.owner, conversation.answered(Reply(sent + rest, reply.calls)), turn.session)
        for last in writer.closing(reply.calls, _usage(turn)):
            yield last


def _instructions(request: ChatCompletionRequest) -> str:
    about_tools = client_tools.instructions_for(request.functions, request.requires_call)
    return "\n\n".join(filter(None, [request.instructions, about_tools]))


def _offered(request: ChatCompletionRequest) -> set[str]:
    return {function.name for function in request.functions}


def _headers(turn: Turn) -> dict[str, str]:
    # Sending a failed request again would run its commands again.
    return {"x-perdure-session": turn.session, "x-perdure-turn": turn.turn, "x-should-retry": "false"}


def _usage(turn: Turn) -> CompletionUsage:
    return CompletionUsage.counting(
        prompt=turn.usage["prompt_tokens"],
        completion=turn.usage["completion_tokens"],
        cached=turn.usage["cached_tokens"],
    )

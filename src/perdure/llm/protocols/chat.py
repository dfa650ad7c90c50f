"""Chat completions, through the openai SDK and Perdure's own assembler."""

import re
from contextlib import aclosing
from dataclasses import dataclass
from functools import lru_cache

import httpx2
import openai
from pydantic_core import to_json

from perdure.core.settings.model import ModelChoice
from perdure.llm import caching
from perdure.llm.chat_format import Wire, to_wire
from perdure.llm.chunks import chunks_of
from perdure.llm.connections import Endpoint, connection_error
from perdure.llm.errors import RefusedError, classify
from perdure.llm.repair import LiveThinking
from perdure.llm.stream import Assembler
from perdure.llm.types import Model, Progress, Reply, Request

_LOCAL_REPLY_TOKENS = 1024
_MARK = {"type": "ephemeral"}
_WANTS_REASONING = re.compile(r"reasoning_content\W* (is missing|.{0,40}must be passed back)", re.I)
# Models that have said so, by address and name.
_wanting_reasoning: set[tuple[str, str]] = set()


def connect(model: ModelChoice, endpoint: Endpoint) -> Model:
    return Chat(model, endpoint)


@dataclass(frozen=True)
class Chat:
    """A model that speaks chat completions."""

    model: ModelChoice
    endpoint: Endpoint

    async def stream(self, request: Request, progress: Progress) -> Reply:
        try:
            return await self._post(self._body(request), progress)
        except RefusedError as error:
            if self._wants_reasoning() or not _WANTS_REASONING.search(str(error)):
                raise
        _wanting_reasoning.add((self.model.base_url, self.model.name))
        return await self._post(self._body(request), progress)

    def _wants_reasoning(self) -> bool:
        """Kimi and DeepSeek refuse a call without `reasoning_content`, even one that another model made."""
        model = self.model
        if model.provider in ("moonshot", "deepseek") or (model.base_url, model.name) in _wanting_reasoning:
            return True
        return not model.is_routed and model.name.lower().startswith(("kimi", "deepseek"))

    def _messages(self, request: Request) -> list[Wire]:
        messages = [to_wire(message) for message in request.messages]
        if self._wants_reasoning():
            for message in messages:
                if "tool_calls" in message and not message.get("reasoning_content"):
                    message["reasoning_content"] = " "  # an empty one counts as missing
        system: list[Wire] = []
        if request.system:
            system.append({"role": "system", "content": request.system})
        if caching.takes_marks(self.model, request):
            marked = [messages[at] for at in caching.marked_messages(request)]
            _mark_for_cache(system + messages, system + marked)
        return system + messages

    def _body(self, request: Request) -> Wire:
        model = self.model
        body: Wire = {
            "model": model.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            "messages": self._messages(request),
        }
        is_local = model.provider == "local"
        if request.tools:
            body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
            if is_local and model.is_small:  # it follows a right call with made-up ones
                body["parallel_tool_calls"] = False
        if request.schema:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": request.schema},
            }
        if model.max_output_tokens and model.provider == "openai":
            body["max_completion_tokens"] = model.max_output_tokens
        elif model.max_output_tokens or is_local:
            body["max_tokens"] = model.max_output_tokens or _LOCAL_REPLY_TOKENS
        if model.temperature is not None or is_local:
            body["temperature"] = model.temperature or 0
        if model.reasoning_effort and model.is_routed:
            body["reasoning"] = {"effort": model.reasoning_effort}
        elif model.reasoning_effort:
            body["reasoning_effort"] = model.reasoning_effort
        if request.cache_key and model.provider == "openai":
            body["prompt_cache_key"] = request.cache_key
        return body | model.extra_body

    async def _post(self, body: Wire, progress: Progress) -> Reply:
        # The SDK walks typed arguments in Python, which is slow on a long transcript, so it is handed the bytes.
        # Its event parser hides [DONE], by which a finished stream is told from a cut one, so httpx2's is used.
        try:
            client = openai_client(self.endpoint)
            response = await client.post(
                "/chat/completions", cast_to=httpx2.Response, content=to_json(body), stream=True
            )
            async with aclosing(response):
                return await _assemble(response, progress)
        except openai.APIStatusError as error:
            raise classify(error.status_code, error.body or error.message, error.response.headers) from error
        except (openai.APIConnectionError, httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise connection_error(self.endpoint.base_url, error) from error


def _mark_for_cache(messages: list[Wire], marked: list[Wire]) -> None:
    # All take the form that a mark needs, so that none changes when the marks move on.
    for message in messages:
        if message["role"] != "assistant" and isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"] or "(empty)"}]
    for message in marked:
        if isinstance(message["content"], list):
            message["content"][-1]["cache_control"] = _MARK


@lru_cache(maxsize=64)
def openai_client(endpoint: Endpoint) -> openai.AsyncOpenAI:
    http = endpoint.http
    return openai.AsyncOpenAI(
        base_url=endpoint.base_url, api_key=endpoint.key, max_retries=0, http_client=http, timeout=http.timeout
    )


async def _assemble(response: httpx2.Response, progress: Progress) -> Reply:
    assembler = Assembler()
    thinking = LiveThinking()
    reported = 0
    try:
        async for chunk in chunks_of(response):
            pieces = assembler.feed(chunk)
            if assembler.written > reported:
                progress.advance(assembler.written - reported)
                reported = assembler.written
            for kind, text in pieces:
                if kind == "reasoning":
                    await progress.piece(kind, text)
                    continue
                for piece in thinking.feed(text):
                    await progress.piece(*piece)
        return assembler.finish()
    finally:
        # For a stream that broke: the server's figures, if they came first, and what came with the break.
        unreported = assembler.written - reported
        if assembler.usage.total_tokens:
            progress.advance(unreported, assembler.usage)
        elif unreported:
            progress.advance(unreported)

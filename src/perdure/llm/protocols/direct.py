"""What the protocols that run on `pydantic_ai.direct` share: Perdure's types to its types, and back."""

import base64
import logging
from dataclasses import dataclass
from typing import Any, TypedDict

import httpx2
from pydantic_ai import exceptions, models
from pydantic_ai import messages as theirs
from pydantic_ai.direct import model_request_stream
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage
from pydantic_core import to_jsonable_python

from perdure.core.settings.model import ModelChoice
from perdure.core.text import storable, storable_json
from perdure.core.usage import Usage
from perdure.llm import caching
from perdure.llm.connections import Endpoint, connection_error
from perdure.llm.errors import ModelError, ModelUnavailableError, RefusedError, classify
from perdure.llm.repair import LiveThinking
from perdure.llm.types import (
    AssistantMessage,
    Message,
    Opaque,
    Part,
    Progress,
    Reasoning,
    Reply,
    Request,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)

log = logging.getLogger(__name__)
_STATUS_OF = {
    exceptions.ModelRateLimitError: 429,
    exceptions.ModelQuotaExceededError: 402,
    exceptions.ModelAuthenticationError: 401,
    exceptions.ModelRequestRejectedError: 400,
}


@dataclass(frozen=True)
class Direct:
    """A model that is called through pydantic-ai. A protocol subclasses this, and adds its own settings."""

    model: ModelChoice
    endpoint: Endpoint
    inner: models.Model[Any]

    def settings(self, request: Request) -> ModelSettings:
        model = self.model
        settings = ModelSettings()
        if model.max_output_tokens:
            settings["max_tokens"] = model.max_output_tokens
        if model.temperature is not None:
            settings["temperature"] = model.temperature
        if model.reasoning_effort == "none":
            settings["thinking"] = False
        elif model.reasoning_effort:
            settings["thinking"] = model.reasoning_effort
        if model.extra_body:
            settings["extra_body"] = model.extra_body
        return settings

    async def stream(self, request: Request, progress: Progress) -> Reply:
        messages = self._messages(request)
        try:
            async with model_request_stream(
                self.inner,
                messages,
                model_settings=self.settings(request),
                model_request_parameters=self._parameters(request),
                instrument=False,
            ) as response:
                await _relay(response, progress)
                return _reply(response.get())
        except ModelError:
            raise
        except Exception as error:  # the SDKs' errors share no root
            raise self._translated(error) from error

    def _parameters(self, request: Request) -> models.ModelRequestParameters:
        instructions = []
        if request.system:
            instructions.append(theirs.InstructionPart(request.system))
        parameters = models.ModelRequestParameters(
            instruction_parts=instructions,
            function_tools=[
                # Strict mode would make every optional argument required.
                ToolDefinition(
                    name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
                )
                for tool in request.tools
            ],
        )
        if request.schema and self.inner.profile.get("supports_json_schema_output"):
            parameters.output_mode = "native"
            parameters.output_object = OutputObjectDefinition(request.schema, name="answer")
        return parameters

    def _messages(self, request: Request) -> list[theirs.ModelMessage]:
        """Results and user messages that follow each other make one request."""
        marked: set[int] = set()
        if self.model.protocol == "messages" and caching.takes_marks(self.model, request):
            marked = caching.marked_messages(request)
        converted: list[theirs.ModelMessage] = []
        asked: list[theirs.ModelRequestPart] = []
        for index, message in enumerate(request.messages):
            if isinstance(message, AssistantMessage):
                converted.append(self._response(message))
                asked = []
                continue
            if not asked:
                converted.append(theirs.ModelRequest(asked))
            asked.append(_request_part(message))
            if index in marked:
                asked.append(theirs.UserPromptPart([theirs.CachePoint()]))
        return converted

    def _response(self, message: AssistantMessage) -> theirs.ModelResponse:
        """What is opaque in it came from this very model, or it would not be here."""
        parts = [_response_part(part, self.inner.system) for part in message.parts]
        source = self.inner.system if message.has_reasoning else None
        return theirs.ModelResponse([part for part in parts if part], provider_name=source)

    def _translated(self, error: Exception) -> ModelError:
        if isinstance(error, exceptions.ModelHTTPError):
            status: int | None = error.status_code
            if error.status_code < 300:  # the stream began well
                status = _status_of(error)
            return classify(status, error.body or error.message, error.headers or {})
        if isinstance(error, exceptions.ModelConnectionError | httpx2.HTTPError | httpx2.InvalidURL):
            return connection_error(self.endpoint.base_url, error)
        if isinstance(error, exceptions.UserError):
            return RefusedError(str(error))
        if isinstance(error, exceptions.ModelAPIError):
            return classify(_status_of(error), error.body or error.message, {})
        log.warning("%s sent what its SDK cannot read", self.model.label, exc_info=error)
        return ModelUnavailableError(
            f"The reply is not in the form of the {self.model.protocol} protocol. Check model.api."
        )


def _status_of(error: Exception) -> int | None:
    """The status that an error inside a stream would have had."""
    return next((status for kind, status in _STATUS_OF.items() if isinstance(error, kind)), None)


def _request_part(message: Message) -> theirs.ModelRequestPart:
    if isinstance(message, ToolResult):
        return theirs.ToolReturnPart(message.name, message.text or "(empty)", message.call_id)
    assert isinstance(message, UserMessage)
    if not message.images:
        return theirs.UserPromptPart(message.text)
    try:
        images = [
            theirs.BinaryContent(base64.b64decode(image.data), media_type=image.media_type) for image in message.images
        ]
    except ValueError as error:
        raise RefusedError("An image is not valid Base64.") from error
    if not message.text.strip():
        return theirs.UserPromptPart(images)
    return theirs.UserPromptPart([message.text, *images])


class _Origin(TypedDict):
    """What pydantic-ai needs to hand a part back to the provider that made it."""

    id: str | None
    provider_name: str | None
    provider_details: Opaque | None


def _response_part(part: Part, system: str) -> theirs.ModelResponsePart | None:
    origin = _Origin(
        id=part.opaque.get("id"),
        provider_name=system if part.opaque else None,
        provider_details=part.opaque.get("details"),
    )
    if isinstance(part, ToolCall):
        return theirs.ToolCallPart(part.name, part.arguments, part.id, **origin)
    if isinstance(part, Text):
        if not part.text.strip() and not part.opaque:
            return None
        return theirs.TextPart(part.text, **origin)
    signature = part.opaque.get("signature")
    if not signature and not part.opaque.get("details"):
        return None  # unsigned, it would be sent as if the model had said it
    return theirs.ThinkingPart(part.text, signature=signature, **origin)


async def _relay(response: models.StreamedResponse, progress: Progress) -> None:
    """Report each event of a stream as progress."""
    thinking = LiveThinking()
    if usage := _usage_so_far(response):
        progress.advance(0, usage)
    async for event in response:
        if isinstance(event, theirs.PartStartEvent):
            change: object = event.part
        elif isinstance(event, theirs.PartDeltaEvent):
            change = event.delta
        else:
            continue
        text = _text_of(change)
        if text or isinstance(event, theirs.PartStartEvent):
            progress.advance(len(text), _usage_so_far(response))
        if isinstance(change, theirs.TextPart | theirs.TextPartDelta):
            for piece in thinking.feed(text):
                await progress.piece(*piece)
        elif isinstance(change, theirs.ThinkingPart | theirs.ThinkingPartDelta):
            await progress.piece("reasoning", text)


def _usage_so_far(response: models.StreamedResponse) -> Usage | None:
    if not response.usage.input_tokens:
        return None
    return _usage(response.usage)


def _text_of(change: object) -> str:
    match change:
        case theirs.TextPart() | theirs.ThinkingPart():
            return change.content
        case theirs.TextPartDelta() | theirs.ThinkingPartDelta():
            return change.content_delta or ""
        case theirs.ToolCallPart():
            return str(change.args or "")
        case theirs.ToolCallPartDelta():
            return str(change.args_delta or "")
    return ""


def _reply(response: theirs.ModelResponse) -> Reply:
    reason = str((response.provider_details or {}).get("finish_reason") or "")
    if response.state not in ("complete", "suspended") and not (reason or response.finish_reason):
        raise ModelUnavailableError("The stream closed before the reply was complete.")
    if response.finish_reason == "error":
        raise ModelUnavailableError(f"The provider ended the reply with {reason or 'an error'}.")
    cut = reason
    if response.finish_reason in ("stop", "tool_call"):
        cut = ""
    elif response.finish_reason in ("length", "content_filter"):
        cut = response.finish_reason
    parts = [part for part in map(_part, response.parts) if part]
    return Reply(AssistantMessage(parts), _usage(response.usage), cut)


def _part(part: theirs.ModelResponsePart) -> Part | None:
    if isinstance(part, theirs.TextPart):
        return Text(storable(part.content), _opaque(id=part.id, details=part.provider_details))
    if isinstance(part, theirs.ThinkingPart):
        opaque = _opaque(id=part.id, details=part.provider_details, signature=part.signature)
        return Reasoning(storable(part.content), opaque)
    if isinstance(part, theirs.ToolCallPart):
        opaque = _opaque(id=part.id, details=part.provider_details)
        arguments = part.args
        if not isinstance(arguments, str):
            arguments = part.args_as_json_str()
        return ToolCall(part.tool_call_id, part.tool_name, arguments, opaque)
    return None


def _opaque(**fields: object) -> Opaque:
    kept: Opaque = storable_json(to_jsonable_python({name: value for name, value in fields.items() if value}))
    return kept


def _usage(used: RequestUsage) -> Usage:
    return Usage.reported(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)

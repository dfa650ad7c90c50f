"""A turn's spans, in OpenTelemetry's conventions for generative AI.

Ids are digests of the rows' ids. So a sub-agent's spans find their trace and their parent on any worker, at any time.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from perdure.core.text import clip
from perdure.schemas.timeline import ModelCall, ToolCallDetail, ToolRun, TurnTimeline
from perdure.store.turn_records import TurnRecord

Attributes = Mapping[str, str | int | float | None]
CONTENT_CHARACTERS = 20_000
# Where the conventions' name for a provider is not Perdure's.
_PROVIDERS = {"gemini": "gcp.gemini", "xai": "x_ai", "mistral": "mistral_ai"}


@dataclass(frozen=True)
class TurnSpans:
    installation: str
    turn: TurnRecord
    with_content: bool

    def of_turn(self, timeline: TurnTimeline, cause: str) -> Span:
        turn = self.turn
        operation = "invoke_workflow" if turn.kind == "workflow" else "invoke_agent"
        attributes: dict[str, str | int | float | None] = {
            "gen_ai.operation.name": operation,
            "gen_ai.workflow.name" if turn.kind == "workflow" else "gen_ai.agent.name": turn.kind,
            "perdure.turn": turn.id,
            "perdure.status": timeline.status,
            "perdure.total_cost": timeline.usage["cost"],
        }
        if turn.settings.model.name:
            attributes |= _model_attributes(turn.settings.model.label)
        if self.with_content:
            attributes["gen_ai.input.messages"] = _messages("user", timeline.text)
            attributes["gen_ai.output.messages"] = timeline.reply and _messages("assistant", timeline.reply)
        span = self._span(turn.id, f"{operation} {turn.kind}", timeline.created_at, timeline.finished_at, attributes)
        if turn.parent_id:
            is_delegated = turn.fanout and turn.fanout.startswith(f"{turn.parent_id}.")
            span.parent_span_id = self._id(str(turn.fanout) if is_delegated else turn.parent_id, 8)
        if timeline.status == "failed":
            _mark_failed(span, "turn_failed", cause)
        return span

    def of_model_call(self, call: ModelCall, text: str) -> Span:
        attributes = _model_attributes(call.model) | {
            "gen_ai.operation.name": "chat",
            "gen_ai.usage.input_tokens": call.prompt_tokens,
            "gen_ai.usage.output_tokens": call.completion_tokens,
            "gen_ai.usage.cache_read.input_tokens": call.cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": call.cache_write_tokens,
            "perdure.purpose": call.purpose,
            "perdure.step": call.step,
            "perdure.cost": call.cost,
        }
        if self.with_content and text:
            attributes["gen_ai.output.messages"] = _messages("assistant", text)
        name = f"chat {attributes['gen_ai.request.model']}"
        span = self._span(f"model call {call.id}", name, call.started_at, call.finished_at, attributes)
        span.kind = Span.SPAN_KIND_CLIENT
        span.parent_span_id = self._id(self.turn.id, 8)
        if call.state != "reported":
            _mark_failed(span, "abandoned", "The call was broken off, so its tokens are an estimate.")
        return span

    def of_tool_run(self, run: ToolRun) -> Span:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": run.name,
            "gen_ai.tool.call.id": run.id,
            "gen_ai.tool.type": "function",
        }
        if isinstance(run, ToolCallDetail):
            attributes["gen_ai.tool.call.arguments"] = json.dumps(run.arguments, ensure_ascii=False)
            attributes["gen_ai.tool.call.result"] = run.output
        span = self._span(run.id, f"execute_tool {run.name}", run.started_at, run.finished_at, attributes)
        is_nested = run.made_by and run.made_by != f"{self.turn.id}.0.0"
        span.parent_span_id = self._id(str(run.made_by) if is_nested else self.turn.id, 8)
        if not run.ok:
            _mark_failed(span, "tool_error", "")
        return span

    def _span(self, subject: str, name: str, start: datetime, end: datetime | None, attributes: Attributes) -> Span:
        return Span(
            trace_id=self._id(self.turn.root_id, 16),
            span_id=self._id(subject, 8),
            name=name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=_nanoseconds(start),
            end_time_unix_nano=_nanoseconds(end or start),
            attributes=key_values({**attributes, "gen_ai.conversation.id": self.turn.session_id}),
        )

    def _id(self, subject: str, size: int) -> bytes:
        return hashlib.blake2b(f"{self.installation} {subject}".encode(), digest_size=size).digest()


def key_values(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=key, value=_any_value(value)) for key, value in attributes.items() if value is not None]


def _any_value(value: str | int | float) -> AnyValue:
    if isinstance(value, str):
        return AnyValue(string_value=value)
    if isinstance(value, int):
        return AnyValue(int_value=value)
    return AnyValue(double_value=value)


def _model_attributes(label: str) -> dict[str, str | int | float | None]:
    provider, _, name = label.partition("/")
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": name}


def _messages(role: str, text: str) -> str:
    message: dict[str, object] = {"role": role, "parts": [{"type": "text", "content": clip(text, CONTENT_CHARACTERS)}]}
    if role == "assistant":
        message["finish_reason"] = "stop"
    return json.dumps([message], ensure_ascii=False)


def _mark_failed(span: Span, kind: str, message: str) -> None:
    span.status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message=message))
    span.attributes.extend(key_values({"error.type": kind}))


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1_000_000) * 1000

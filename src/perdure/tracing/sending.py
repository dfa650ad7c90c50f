"""Sends the spans of ended turns to the collector, as OTLP over HTTP. After a failure they go again, with their ids."""

import logging
from collections.abc import AsyncIterator

import httpx2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span
from opentelemetry.util.re import parse_env_headers

from perdure import __version__
from perdure.core.failures import cause_in
from perdure.core.network import is_loopback
from perdure.runtime.process import Runtime
from perdure.schemas.timeline import ToolCallDetail
from perdure.sessions import timeline
from perdure.sessions.timeline import Detail
from perdure.store import schema, traces_due
from perdure.store import timeline as rows
from perdure.tracing import collector as collectors
from perdure.tracing.collector import Collector
from perdure.tracing.spans import CONTENT_CHARACTERS, TurnSpans, key_values

log = logging.getLogger(__name__)

_TURNS_AT_ONCE = 100
_STEPS_AT_ONCE = 200
_CALLS_A_STEP = 10_000
_REQUEST_BYTES = 1_000_000
_RETRY_SECONDS = 15
_NEVER_TAKEN = (400, 413)


async def send_due(runtime: Runtime) -> int:
    """Returns how many turns it sent."""
    sent = 0
    while turn_ids := await traces_due.due(runtime.db, _TURNS_AT_ONCE):
        collector = collectors.named(runtime)
        if not collector or not await _send(runtime, collector, turn_ids):
            await traces_due.put_off(runtime.db, _RETRY_SECONDS)
            break
        await traces_due.remove(runtime.db, turn_ids)
        sent += len(turn_ids)
    return sent


async def _send(runtime: Runtime, collector: Collector, turn_ids: list[str]) -> bool:
    headers = {**parse_env_headers(collector.headers, liberal=True), "content-type": "application/x-protobuf"}
    try:
        async with httpx2.AsyncClient(headers=headers, timeout=30, trust_env=not is_loopback(collector.url)) as http:
            async for spans in _batches(runtime, collector, turn_ids):
                response = await http.post(collector.url, content=_request(collector, spans))
                if response.status_code in _NEVER_TAKEN:
                    log.warning("The collector refused %d spans: HTTP %d", len(spans), response.status_code)
                else:
                    response.raise_for_status()
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        log.warning("Traces wait for the collector: %s", str(error).partition("\n")[0] or type(error).__name__)
        return False
    return True


async def _batches(runtime: Runtime, collector: Collector, turn_ids: list[str]) -> AsyncIterator[list[Span]]:
    installation = await schema.installation_id(runtime.db)
    batch: list[Span] = []
    size = 0
    for turn_id in turn_ids:
        async for span in _spans(runtime, TurnSpans(installation, await runtime.turn(turn_id), collector.with_content)):
            if collector.with_content:  # a key may have been added after the text was stored
                for value in (each.value for each in span.attributes if each.value.HasField("string_value")):
                    value.string_value = runtime.secrets.redact(value.string_value)
            batch.append(span)
            size += span.ByteSize()
            if size >= _REQUEST_BYTES:
                yield batch
                batch = []
                size = 0
    if batch:
        yield batch


async def _spans(runtime: Runtime, spans: TurnSpans) -> AsyncIterator[Span]:
    before = timeline.LATEST
    while True:
        found = await timeline.of_turn(runtime.db, spans.turn.id, Detail(_STEPS_AT_ONCE, before, _CALLS_A_STEP))
        for step in found.steps:
            for call in step.model_calls:
                yield spans.of_model_call(call, step.text if call is step.model_calls[-1] else "")
            for run in step.tool_calls:
                if spans.with_content:
                    texts = await rows.tool_call(runtime.db, spans.turn.owner, run.id, CONTENT_CHARACTERS)
                    run = ToolCallDetail.of(texts, started_at=run.started_at)
                yield spans.of_tool_run(run)
        if not found.has_earlier_steps:
            yield spans.of_turn(found, cause_in(found.error or ""))
            return
        before = found.steps[0].number


def _request(collector: Collector, spans: list[Span]) -> bytes:
    resource = Resource(attributes=key_values({"service.name": collector.service_name, "service.version": __version__}))
    scope = ScopeSpans(scope=InstrumentationScope(name="perdure", version=__version__), spans=spans)
    request = ExportTraceServiceRequest(resource_spans=[ResourceSpans(resource=resource, scope_spans=[scope])])
    return request.SerializeToString()

"""Prometheus metrics: the server's own requests, and figures from the rows."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure.client import Client
from perdure.core.errors import UnavailableError
from perdure.schemas.turns import TurnStatus


class Metrics(Collector):
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._stored: list[Metric] = []
        self._requests = Counter("perdure_http_requests", "Requests answered.", ["status"], registry=self._registry)
        self._seconds = Histogram("perdure_http_seconds", "Time until an answer began.", registry=self._registry)
        self._registry.register(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._stored

    def measuring(self, app: ASGIApp) -> ASGIApp:
        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.monotonic()

            async def note(message: Message) -> None:
                if message["type"] == "http.response.start":
                    self._requests.labels(message["status"]).inc()
                    self._seconds.observe(time.monotonic() - started)
                await send(message)

            await app(scope, receive, note)

        return measured

    async def render(self, client: Client) -> bytes:
        stored: list[Metric] = []
        with suppress(UnavailableError):
            await client.stack.health()
            stored = await _from_rows(client)
        self._stored = [GaugeMetricFamily("perdure_up", "Whether the stack takes work.", bool(stored)), *stored]
        return generate_latest(self._registry)


async def _from_rows(client: Client) -> list[Metric]:
    figures = await client.stack.figures()
    usage = await client.usage.report()
    turns = GaugeMetricFamily("perdure_turns", "Stored turns.", labels=["status"])
    for status in get_args(TurnStatus):
        turns.add_metric([status], figures.turns.get(status, 0))
    tokens = CounterMetricFamily("perdure_tokens", "Tokens used.", labels=["model", "kind"])
    cost = CounterMetricFamily("perdure_cost_dollars", "Cost, where the provider reports it.", labels=["model"])
    for row in usage.rows:
        model = row.model or ""
        if row.cost is not None:
            cost.add_metric([model], row.cost)
        tokens.add_metric([model, "prompt"], row.prompt_tokens)
        tokens.add_metric([model, "completion"], row.completion_tokens)
        tokens.add_metric([model, "cached"], row.cached_tokens)
    sessions = GaugeMetricFamily("perdure_sessions", "Stored sessions.", figures.sessions)
    approvals = GaugeMetricFamily("perdure_approvals_waiting", "Approvals and questions.", figures.approvals)
    return [turns, tokens, cost, sessions, approvals]

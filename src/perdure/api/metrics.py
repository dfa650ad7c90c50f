"""Prometheus metrics: the server's own requests, and figures from the rows."""

import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure.client import Client
from perdure.core.errors import UnavailableError

_STATES = ("queued", "running", "waiting", "completed", "failed", "cancelled")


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
            await client.request("GET", "/v1/health")
            stored = await _from_rows(client)
        self._stored = [GaugeMetricFamily("perdure_up", "Whether the stack takes work.", bool(stored)), *stored]
        return generate_latest(self._registry)


async def _from_rows(client: Client) -> list[Metric]:
    figures = await client.get("/v1/figures")
    usage = await client.get("/v1/usage")
    turns = GaugeMetricFamily("perdure_turns", "Stored turns.", labels=["status"])
    for state in _STATES:
        turns.add_metric([state], figures["turns"].get(state, 0))
    tokens = CounterMetricFamily("perdure_tokens", "Tokens used.", labels=["model", "kind"])
    cost = CounterMetricFamily("perdure_cost_dollars", "Cost, where the provider reports it.", labels=["model"])
    for row in usage["rows"]:
        if row["cost"] is not None:
            cost.add_metric([row["model"]], row["cost"])
        for kind in ("prompt", "completion", "cached"):
            tokens.add_metric([row["model"], kind], row[f"{kind}_tokens"])
    sessions = GaugeMetricFamily("perdure_sessions", "Stored sessions.", figures["sessions"])
    approvals = GaugeMetricFamily("perdure_approvals_waiting", "Approvals and questions.", figures["approvals"])
    return [turns, tokens, cost, sessions, approvals]

"""A worker's link to Temporal: starting and waking workflows, and the chores that do so."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
from temporalio.client import Client, TLSConfig
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.runtime import LogForwardingConfig, LoggingConfig, TelemetryConfig
from temporalio.runtime import Runtime as Core
from temporalio.service import RPCError

from perdure.core.errors import SettingsError, UnavailableError
from perdure.core.requests import KIND_ATTRIBUTE, SESSION_ATTRIBUTE, WAKE, Child
from perdure.core.settings.stack import TemporalSettings
from perdure.runtime.process import Runtime
from perdure.workflows.calling import start_options

log = logging.getLogger(__name__)
RPC_TIMEOUT = timedelta(seconds=10)


@dataclass(frozen=True)
class Station:
    runtime: Runtime
    temporal: Client
    queue: str
    searchable: bool

    async def start(self, child: Child, wake: bool = False) -> None:
        """Start a workflow unless it is running. With `wake`, also tell it to look at its rows again."""
        await self.temporal.start_workflow(
            child.workflow,
            child.subject,
            task_queue=self.queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=WAKE if wake else None,
            rpc_timeout=RPC_TIMEOUT,
            **start_options(child, self.searchable),
        )

    async def unstick(self, workflow: str) -> None:
        """Let any worker take a workflow's next task. It only saves time, so a failure does not matter."""
        execution = WorkflowExecution(workflow_id=workflow)
        with suppress(RPCError):
            await self.temporal.workflow_service.reset_sticky_task_queue(
                ResetStickyTaskQueueRequest(namespace=self.temporal.namespace, execution=execution), timeout=RPC_TIMEOUT
            )


@dataclass(frozen=True)
class Chore:
    """Work that every worker repeats to bring Temporal and the sandboxes in line with the rows."""

    function: Callable[[Station, list[Any]], Awaitable[None]]
    every: float
    topic: str

    async def repeat(self, station: Station) -> None:
        with station.runtime.notifications.subscribe(self.topic) as subscription:
            notifications: list[Any] = [None]
            while True:
                try:
                    await self.function(station, notifications)
                except Exception as error:
                    expected = isinstance(error, RPCError | UnavailableError)
                    log.warning("%s will be tried again: %s", self.function.__name__, error, exc_info=not expected)
                    await asyncio.sleep(1)
                notifications = await subscription.take(self.every)


def chore(every: float, topic: str = "") -> Callable[[Callable[[Station, list[Any]], Awaitable[None]]], Chore]:
    """Run `function(station, news)` at start, on each NOTIFY of `topic`, and after `every` seconds without one."""
    return lambda function: Chore(function, every, topic or f"chore:{function.__name__}")


async def connect(runtime: Runtime, settings: TemporalSettings, queue: str) -> Station:
    """Waits for the server for as long as it takes."""
    secrets = runtime.secrets
    address = secrets.get("PERDURE_TEMPORAL_ADDRESS") or settings.address
    api_key = secrets.get("PERDURE_TEMPORAL_API_KEY")
    namespace = secrets.get("PERDURE_TEMPORAL_NAMESPACE") or settings.namespace
    named = (settings.ca_file, settings.cert_file, settings.key_file)
    files = [_read(runtime.home.locate(name)) if name else None for name in named]
    secure = settings.tls or api_key or any(files)
    tls = (
        TLSConfig(server_root_ca_cert=files[0], client_cert=files[1], client_private_key=files[2]) if secure else False
    )
    # Left alone, the SDK's core writes to standard error itself, in colour and past the redaction.
    forwarded = LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(logging.getLogger("temporalio")))
    core = Core(telemetry=TelemetryConfig(logging=forwarded))
    converter = pydantic_data_converter  # the same JSON as the default's, read and written in less time
    while True:
        try:
            client = await Client.connect(
                address, namespace=namespace, api_key=api_key, tls=tls, runtime=core, data_converter=converter
            )
            await client.count_workflows("WorkflowId = 'none'", rpc_timeout=RPC_TIMEOUT)
        except ValueError as error:
            raise SettingsError(f"Cannot use Temporal at {address}: {error}. Check [temporal].") from error
        except (RuntimeError, RPCError) as error:
            runtime.readiness_error = f"Temporal at {address} is not answering: {str(error)[:300]}"
            await asyncio.sleep(0.2)
        else:
            runtime.eager = address == runtime.home.service("temporal").get("address")  # the embedded one is set so
            return Station(runtime, client, queue, await _register_search_attributes(client))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SettingsError(f"Cannot read {path}, named in [temporal]: {error.strerror}.") from error


async def _register_search_attributes(client: Client) -> bool:
    names = {SESSION_ATTRIBUTE, KIND_ATTRIBUTE}
    operator = client.operator_service
    try:
        known = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=client.namespace))
        if missing := names - set(known.custom_attributes):
            wanted = dict.fromkeys(missing, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
            await operator.add_search_attributes(
                AddSearchAttributesRequest(namespace=client.namespace, search_attributes=wanted)
            )
    except RPCError:
        # Temporal Cloud has no operator service; there the attributes may have been added by hand.
        try:
            await client.count_workflows(" AND ".join(f"{name} = 'none'" for name in names))
        except RPCError as error:
            log.warning("Workflows will not be searchable by session: %s", error)
            return False
    return True

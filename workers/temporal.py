"""A worker's Temporal client: connecting, and starting and waking workflows on Perdure's task queue."""

import asyncio
import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.namespace.v1 import NamespaceConfig
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import (
    DescribeNamespaceRequest,
    ResetStickyTaskQueueRequest,
    UpdateNamespaceRequest,
)
from temporalio.client import Client, TLSConfig
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import CompositePayloadConverter, DataConverter
from temporalio.runtime import LogForwardingConfig, LoggingConfig, TelemetryConfig
from temporalio.runtime import Runtime as Core
from temporalio.service import RPCError

from perdure.core.errors import SettingsError, UnavailableError
from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.core.settings.stack import TemporalSettings
from perdure.core.workflow_names import ATTRIBUTES, KIND_ATTRIBUTE, SESSION_ATTRIBUTE, WAKE_SIGNAL, workflow_id
from perdure.runtime.process import Runtime
from perdure.workflows.calling import start_options
from perdure.workflows.contract import Child

log = logging.getLogger(__name__)
RPC_TIMEOUT = timedelta(seconds=10)
_CHECK_SECONDS = 2
_CONNECT_SECONDS = 6
_IDS_IN_A_QUERY = 200


class _PayloadConverter(CompositePayloadConverter):
    """The same JSON as the default's, in less time. Each workflow makes a converter, and all share their parsers."""

    _shared = PydanticPayloadConverter()

    def __init__(self) -> None:
        super().__init__(*self._shared.converters.values())


@dataclass(frozen=True)
class Temporal:
    client: Client
    queue: str
    attributes: frozenset[str]  # the search attributes that the server knows

    async def start(self, child: Child, wake: bool = False) -> None:
        """Start a workflow unless it is running. With `wake`, also tell it to look at its rows again."""
        await self.client.start_workflow(
            child.workflow,
            child.subject,
            task_queue=self.queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=WAKE_SIGNAL if wake else None,
            rpc_timeout=RPC_TIMEOUT,
            **start_options(child, self.queue, self.attributes),
        )

    def id_of(self, workflow: str, subject: str) -> str:
        return workflow_id(workflow, subject, self.queue)

    async def running(self, among: list[str]) -> set[str]:
        """Which of these workflows are running. The answer lags a little behind."""
        found = set()
        for start in range(0, len(among), _IDS_IN_A_QUERY):
            ids = ", ".join(map(json.dumps, among[start : start + _IDS_IN_A_QUERY]))
            query = f"WorkflowId IN ({ids}) AND ExecutionStatus = 'Running'"
            found |= {each.id async for each in self.client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)}
        return found

    async def check(self) -> None:
        """Raise unless the server reads this namespace's workflows, and does so soon."""
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                await self.client.count_workflows("WorkflowId = 'none'", rpc_timeout=RPC_TIMEOUT)
        except (RPCError, TimeoutError) as error:
            raise UnavailableError(_silence(self.client.service_client.config.target_host, error)) from error

    async def keep_histories(self, days: int) -> None:
        """It holds for the workflows that end from now on."""
        service = self.client.workflow_service
        namespace = self.client.namespace
        found = await service.describe_namespace(DescribeNamespaceRequest(namespace=namespace), timeout=RPC_TIMEOUT)
        if found.config.workflow_execution_retention_ttl.ToTimedelta() != timedelta(days=days):
            wanted = NamespaceConfig()
            wanted.workflow_execution_retention_ttl.FromTimedelta(timedelta(days=days))
            request = UpdateNamespaceRequest(namespace=namespace, config=wanted)
            await service.update_namespace(request, timeout=RPC_TIMEOUT)

    async def unstick(self, workflow: str) -> None:
        """Let any worker take a workflow's next task. It only saves time, so a failure does not matter."""
        execution = WorkflowExecution(workflow_id=workflow)
        with suppress(RPCError):
            await self.client.workflow_service.reset_sticky_task_queue(
                ResetStickyTaskQueueRequest(namespace=self.client.namespace, execution=execution), timeout=RPC_TIMEOUT
            )


async def connect(runtime: Runtime, settings: TemporalSettings, queue: str) -> Temporal:
    """Waits for the server for as long as it takes."""
    # Left alone, the SDK's core writes to standard error itself, in colour and past the redaction.
    forwarded = LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(logging.getLogger("temporalio")))
    core = Core(telemetry=TelemetryConfig(logging=forwarded))
    while True:
        try:
            client = await reach(runtime.home, settings, core)
        except UnavailableError as error:
            runtime.readiness_error = str(error)
            await asyncio.sleep(0.2)
        else:
            return Temporal(client, queue, await _register_search_attributes(client))


async def reach(home: Home, settings: TemporalSettings, core: Core | None = None) -> Client:
    """One try at the server that the home names."""
    secrets = Secrets(home)
    address = secrets.get("PERDURE_TEMPORAL_ADDRESS") or settings.address
    api_key = secrets.get("PERDURE_TEMPORAL_API_KEY")
    namespace = secrets.get("PERDURE_TEMPORAL_NAMESPACE") or settings.namespace
    tls = _tls(home, settings, has_api_key=bool(api_key))
    converter = DataConverter(payload_converter_class=_PayloadConverter)
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            client = await Client.connect(
                address, namespace=namespace, api_key=api_key, tls=tls, runtime=core, data_converter=converter
            )
            await client.count_workflows("WorkflowId = 'none'", rpc_timeout=RPC_TIMEOUT)
    except ValueError as error:
        raise SettingsError(f"Cannot use Temporal at {address}: {error}. Check [temporal].") from error
    except (RuntimeError, RPCError, TimeoutError) as error:
        raise UnavailableError(_silence(address, error)) from error
    return client


def _silence(address: str, error: Exception) -> str:
    return f"Temporal at {address} is not answering: {str(error)[:300] or 'it timed out.'}"


def _tls(home: Home, settings: TemporalSettings, has_api_key: bool) -> TLSConfig | bool:
    authority = _read(home, settings.ca_file)
    certificate = _read(home, settings.cert_file)
    key = _read(home, settings.key_file)
    if not (settings.tls or has_api_key or authority or certificate or key):
        return False
    return TLSConfig(server_root_ca_cert=authority, client_cert=certificate, client_private_key=key)


def _read(home: Home, name: str) -> bytes | None:
    if not name:
        return None
    path = home.locate(name)
    try:
        return path.read_bytes()
    except OSError as error:
        raise SettingsError(f"Cannot read {path}, named in [temporal]: {error.strerror}.") from error


async def _register_search_attributes(client: Client) -> frozenset[str]:
    operator = client.operator_service
    try:
        known = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=client.namespace))
        if missing := ATTRIBUTES.keys() - known.custom_attributes.keys():
            wanted = {
                name: IndexedValueType.Value(f"INDEXED_VALUE_TYPE_{ATTRIBUTES[name].upper()}") for name in missing
            }
            await operator.add_search_attributes(
                AddSearchAttributesRequest(namespace=client.namespace, search_attributes=wanted)
            )
    except RPCError:
        return await _attributes_added_by_hand(client)
    return frozenset(ATTRIBUTES)


async def _attributes_added_by_hand(client: Client) -> frozenset[str]:
    """Temporal Cloud has no operator service."""
    for names in (ATTRIBUTES.keys(), {SESSION_ATTRIBUTE, KIND_ATTRIBUTE}):
        try:
            await client.count_workflows(" AND ".join(f"{name} IS NULL" for name in names))
        except RPCError as error:
            log.warning("Temporal lacks some of the search attributes %s: %s", ", ".join(names), error)
        else:
            return frozenset(names)
    return frozenset()

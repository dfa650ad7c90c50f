"""The worker process: workflows, activities, the reconciler and the control service, on one event loop."""

import asyncio
import fcntl
import gc
import importlib
import logging
import resource
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import uvicorn
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from perdure.core.errors import SettingsError
from perdure.core.home import Home
from perdure.core.logs import configure_logging
from perdure.core.secrets import Secrets
from perdure.core.workflow_names import host_queue
from perdure.infra.service import DRAIN_SECONDS, DRAIN_SIGNAL
from perdure.learning.mirror.syncing import Mirror
from perdure.runtime.crashes import Crashes
from perdure.runtime.process import Runtime
from perdure.service.app import build_app
from perdure.service.peers import PeerProtocol
from perdure.sessions.moving import follow_home
from perdure.store import schema
from perdure.tools import registry
from perdure.workers import registered
from perdure.workers.executions import Executions
from perdure.workers.interceptor import HEARTBEAT_SECONDS, ActivityRules
from perdure.workers.liveness import pulse, show_life
from perdure.workers.reconciler import Reconciler
from perdure.workers.starting import open_database, temporal_settings
from perdure.workers.temporal import Temporal, connect

log = logging.getLogger(__name__)

_CONNECTIONS = 16_384


def _workers(runtime: Runtime, temporal: Temporal, executions: Executions) -> list[Worker]:
    shared: dict[str, Any] = {
        "activities": registered.activities(runtime),
        "interceptors": [ActivityRules(runtime.secrets, executions)],
        "max_concurrent_activities": 2000,  # admission bounds the turns, and one may make many calls at once
        "max_heartbeat_throttle_interval": timedelta(seconds=HEARTBEAT_SECONDS / 2),
        "graceful_shutdown_timeout": timedelta(days=2),  # `Executions.drain` decides
    }
    return [
        Worker(
            temporal.client,
            task_queue=temporal.queue,
            workflows=registered.WORKFLOWS,
            # Only Perdure's own workflows run here, and the tests replay them in the SDK's sandbox.
            workflow_runner=UnsandboxedWorkflowRunner(),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            max_cached_workflows=500,
            **shared,
        ),
        Worker(temporal.client, task_queue=host_queue(temporal.queue, runtime.host), **shared),
    ]


class _ControlServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


async def _serve_control(runtime: Runtime) -> None:
    """One worker of a home serves its socket. Others wait to take over."""
    with (runtime.home.run / "control.lock").open("w") as lock, socket.socket(socket.AF_UNIX) as listener:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(0.5)
        runtime.home.control_socket.unlink(missing_ok=True)
        listener.bind(str(runtime.home.control_socket))
        app = build_app(runtime)
        options = uvicorn.Config(app, http=PeerProtocol, log_config=None, access_log=False, lifespan="off", ws="none")
        await _ControlServer(options).serve([listener])


def _allow_many_connections() -> None:
    """Each waiting client holds one, and many systems start a process with room for 1,024."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(most, _CONNECTIONS)), most))


def import_ahead() -> None:
    registry.built_in()  # so that no turn waits for their imports
    # The openai SDK looks into httpx at each call, and fails while a thread is importing it for another SDK.
    with suppress(ImportError):
        importlib.import_module("httpx")


async def _time_to_drain(usual: float) -> float:
    """Wait for a signal to end, and return the seconds that work in flight then has."""
    seconds: asyncio.Queue[float] = asyncio.Queue()
    for number, drain in ((signal.SIGTERM, usual), (signal.SIGINT, usual), (DRAIN_SIGNAL, DRAIN_SECONDS)):
        asyncio.get_running_loop().add_signal_handler(number, seconds.put_nowait, drain)
    return await seconds.get()


async def _serve_until_signalled(workers: list[Worker], executions: Executions, drain: float) -> None:
    async def drain_at_a_signal() -> None:
        await executions.drain(await _time_to_drain(drain))

    seconds = await _time_to_drain(drain)
    cutting_short = asyncio.create_task(drain_at_a_signal())  # a second one, as from `down` during an upgrade
    await asyncio.gather(executions.drain(seconds), *(worker.shutdown() for worker in workers))
    cutting_short.cancel()


async def work(home: Home, drain: float) -> None:
    """Run until SIGTERM or SIGINT, then give activities in flight `drain` seconds to finish."""
    pulsing = asyncio.create_task(pulse())
    settings = temporal_settings(home)
    runtime = Runtime(home, await open_database(home))
    if not (runtime.secrets.get("PERDURE_TEMPORAL_ADDRESS") or settings.address):
        raise SettingsError("A worker needs PERDURE_TEMPORAL_ADDRESS. For the embedded stack, run `perdure up`.")
    import_ahead()
    _allow_many_connections()
    await follow_home(runtime)
    await runtime.shared(Crashes).investigate()
    queue = f"perdure-{await schema.installation_id(runtime.db)}"
    home.note_queue(queue)
    executions = Executions(runtime.db)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(runtime.notifications.run()), group.create_task(_serve_control(runtime))]
        temporal = await connect(runtime, settings, queue)
        workers = _workers(runtime, temporal, executions)
        chores = (executions.claims.keep(), Reconciler(runtime, temporal).run(), show_life(runtime))
        tasks += map(group.create_task, chores)
        tasks.append(group.create_task(runtime.shared(Mirror).follow()))
        for worker in workers:
            group.create_task(worker.run())
        gc.freeze()  # the imports' objects would otherwise be walked by every full collection
        runtime.check_temporal = temporal.check
        runtime.readiness_error = ""
        log.info("Working on %s as host %s", queue, runtime.host)
        await _serve_until_signalled(workers, executions, drain)
        for task in tasks:
            task.cancel()
    await executions.claims.close()
    await runtime.close()
    pulsing.cancel()


def run(home: Home, drain: float = 30) -> None:
    configure_logging(Secrets(home))
    try:
        asyncio.run(work(home, drain))
    except ExceptionGroup as group:
        if isinstance(group.exceptions[0], SettingsError):
            raise group.exceptions[0] from None
        raise

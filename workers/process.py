"""The worker process: workflows, activities, the reconciler and the control service, on one event loop."""

import asyncio
import fcntl
import gc
import importlib
import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import uvicorn
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from perdure.core import settings as config
from perdure.core.errors import SettingsError
from perdure.core.home import Home, read_json, write_private
from perdure.core.logs import configure_logging
from perdure.core.secrets import Secrets
from perdure.core.settings.stack import TemporalSettings
from perdure.core.workflow_names import host_queue
from perdure.runtime.process import Runtime
from perdure.service.app import build_app
from perdure.store import schema
from perdure.store.database import Database
from perdure.tools import registry
from perdure.workers import registered
from perdure.workers.interceptor import HEARTBEAT_SECONDS, ActivityRules
from perdure.workers.liveness import show_life
from perdure.workers.reconciler import Reconciler
from perdure.workers.temporal import Temporal, connect

log = logging.getLogger(__name__)


def _workers(runtime: Runtime, temporal: Temporal, drain: float) -> list[Worker]:
    shared: dict[str, Any] = {
        "activities": registered.activities(runtime),
        "interceptors": [ActivityRules(runtime.secrets)],
        "max_concurrent_activities": 1000,  # they wait on models and commands, and hold little
        "max_heartbeat_throttle_interval": timedelta(seconds=HEARTBEAT_SECONDS / 2),
        "graceful_shutdown_timeout": timedelta(seconds=drain),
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
        options = uvicorn.Config(build_app(runtime), log_config=None, access_log=False, lifespan="off", ws="none")
        await _ControlServer(options).serve([listener])


async def _open_database(home: Home) -> Database:
    secrets = Secrets(home)
    url = secrets.get("PERDURE_DATABASE_URL")
    if not url:
        raise SettingsError("A worker needs PERDURE_DATABASE_URL. For the embedded stack, run `perdure up`.")
    db = Database(url, redact=secrets.redact)
    await db.wait_until_reachable()
    await db.open()
    await schema.migrate(db)
    return db


def _temporal_settings(home: Home) -> TemporalSettings:
    """A typo in config.toml must not stop running turns, so the last valid table serves. Each new turn reports it."""
    last = home.run / "temporal.json"
    try:
        table = config.load(home).temporal
    except SettingsError:
        return TemporalSettings.model_validate(read_json(last))
    if table.model_dump(exclude_defaults=True) != read_json(last):
        with suppress(OSError):
            write_private(last, table.model_dump_json(exclude_defaults=True))
    return table


def _import_httpx_if_installed() -> None:
    """The openai SDK looks into httpx at each call, and fails while a thread is importing it for another SDK."""
    with suppress(ImportError):
        importlib.import_module("httpx")


async def work(home: Home, drain: float) -> None:
    """Run until SIGTERM or SIGINT, then give activities in flight `drain` seconds to finish."""
    settings = _temporal_settings(home)
    runtime = Runtime(home, await _open_database(home))
    if not (runtime.secrets.get("PERDURE_TEMPORAL_ADDRESS") or settings.address):
        raise SettingsError("A worker needs PERDURE_TEMPORAL_ADDRESS. For the embedded stack, run `perdure up`.")
    registry.built_in()  # so that no turn waits for their imports
    _import_httpx_if_installed()
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(runtime.notifications.run()), group.create_task(_serve_control(runtime))]
        temporal = await connect(runtime, settings, f"perdure-{await schema.installation_id(runtime.db)}")
        workers = _workers(runtime, temporal, drain)
        tasks.append(group.create_task(Reconciler(runtime, temporal).run()))
        tasks.append(group.create_task(show_life(runtime.db, temporal)))
        for worker in workers:
            group.create_task(worker.run())
        ending = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, ending.set)
        gc.freeze()  # the imports' objects would otherwise be walked by every full collection
        runtime.readiness_error = ""
        log.info("Working on %s as host %s", temporal.queue, runtime.host)
        await ending.wait()
        await asyncio.gather(*(worker.shutdown() for worker in workers))
        for task in tasks:
            task.cancel()
    await runtime.close()


def run(home: Home, drain: float = 30) -> None:
    configure_logging(Secrets(home))
    try:
        asyncio.run(work(home, drain))
    except ExceptionGroup as group:
        if isinstance(group.exceptions[0], SettingsError):
            raise group.exceptions[0] from None
        raise

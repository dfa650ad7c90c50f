"""Keeps Postgres, Temporal, a worker and any requested services running: `python -m perdure.infra.supervisor`."""

import fcntl
import itertools
import json
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypedDict, cast

import psutil

from perdure.core import code
from perdure.core.errors import PerdureError
from perdure.core.home import Home, ServiceRequest, ServiceState, StackState, read_json, write_private
from perdure.core.secrets import Secrets
from perdure.infra.postgres import Postgres
from perdure.infra.service import DRAIN_SIGNAL, Service, living, log, rotate
from perdure.infra.temporal import Temporal
from perdure.infra.units import PROXY_VARIABLES

# Has the supervisor drain its workers, and start again from the Python that `successor_file` names.
UPGRADE_SIGNAL = signal.SIGUSR1
_WORKER_MODULE = "perdure.workers"
_TEND_SECONDS = 0.2
_TENDS_A_SECOND = 5


class Successor(TypedDict):
    python: str
    python_path: str


def successor_file(home: Home) -> Path:
    return home.run / "successor.json"


@dataclass(frozen=True)
class Plan:
    """Which of the stack's servers are embedded."""

    postgres: bool
    temporal: bool
    ui_port: int  # 0 for any

    def command(self, python: str) -> list[str]:
        """What starts a supervisor with this plan. A later version must take it too."""
        return [python, "-P", "-m", "perdure.infra.supervisor", json.dumps(asdict(self))]


def end_remains(home: Home) -> None:
    """End what a killed supervisor left running."""
    for name, entry in reversed(home.services().items()):
        if process := living(entry):
            with suppress(psutil.Error):
                if name == "postgres":  # it then ends its children too
                    process.send_signal(signal.SIGQUIT)
                else:
                    process.kill()
            deadline = time.monotonic() + 5
            while living(entry) and time.monotonic() < deadline:
                time.sleep(0.02)
    home.stack_state.unlink(missing_ok=True)


class Supervisor:
    """Runs one home's services until it is told to stop, or the home is removed."""

    def __init__(self, home: Home, plan: Plan) -> None:
        self._home = home
        self._plan = plan
        self._code = code.installed()
        self._environment = _saved_proxies(home) | os.environ | {"PERDURE_HOME": str(home.path)}
        self._services: dict[str, Service] = {}
        self._requested: dict[str, ServiceRequest] = {}
        self._published = ""
        self._ending = threading.Event()
        self._upgrading = threading.Event()
        self._is_draining = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._ending.set())
        signal.signal(UPGRADE_SIGNAL, lambda *_: self._upgrading.set())
        with ExitStack() as held:
            if not _take(held, self._home.supervisor_lock):
                return
            end_remains(self._home)
            self._add_core(held)
            try:
                self._supervise()
            finally:
                for service in reversed(self._services.values()):
                    service.stop()
                self._home.stack_state.unlink(missing_ok=True)
            if self._is_draining and not self._ending.is_set():
                self._become_successor()

    def _supervise(self) -> None:
        lock = self._home.supervisor_lock
        identity = lock.stat().st_ino
        for count in itertools.count():
            # A home that was removed or moved takes its stack with it.
            if self._ending.is_set() or not lock.exists() or lock.stat().st_ino != identity:
                return
            if self._upgrading.is_set() and self._has_drained():
                return
            try:
                self._tend()
                if count % _TENDS_A_SECOND == 0:
                    self._look_for_life()
            except (OSError, PerdureError) as error:
                log(str(error))
            self._ending.wait(_TEND_SECONDS)

    def _has_drained(self) -> bool:
        if not self._is_draining:
            self._is_draining = True
            log("Draining for an upgrade")
            for worker in self._workers():
                worker.signal(DRAIN_SIGNAL)
        return not any(worker.is_running for worker in self._workers())

    def _become_successor(self) -> None:
        successor = cast(Successor, read_json(successor_file(self._home)))
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        if successor["python_path"]:
            environment["PYTHONPATH"] = successor["python_path"]
        environment["PERDURE_HOME"] = str(self._home.path)
        os.chdir("/")
        os.execve(successor["python"], self._plan.command(successor["python"]), environment)

    def _workers(self) -> list[Service]:
        return [service for service in self._services.values() if service.is_worker]

    def _add_core(self, held: ExitStack) -> None:
        if self._plan.postgres:
            self._add_postgres(held)
        if self._plan.temporal:
            self._add_temporal()
        self._add_module("worker", _WORKER_MODULE, [])

    def _add_postgres(self, held: ExitStack) -> None:
        postgres = Postgres(self._home)
        if not _take(held, postgres.folder / "supervisor.lock"):
            raise PerdureError(f"Another home, perhaps a copy of this one, is using {postgres.folder}.")

        def command() -> list[str]:
            postgres.clear_remains()
            return postgres.command()

        self._services["postgres"] = Service(
            "postgres",
            command,
            environment={},
            facts=ServiceState(data=str(postgres.data), url=postgres.url),
            identity=postgres.identity,
            stop_signal=signal.SIGINT,
            stop_seconds=60,
        )
        self._environment["PERDURE_DATABASE_URL"] = postgres.url

    def _add_temporal(self) -> None:
        temporal = Temporal.on_free_ports(self._home, self._plan.ui_port)
        facts = ServiceState(address=temporal.address, ui=temporal.ui, data=str(temporal.database))

        def command() -> list[str]:
            nonlocal temporal
            if not temporal.has_free_ports():
                temporal = temporal.moved()
                log(f"A port of Temporal's was taken, so it moves to {temporal.address} and {temporal.ui}")
                facts.update({"address": temporal.address, "ui": temporal.ui})
                self._point_workers_at(temporal.address)
            return temporal.command()

        self._services["temporal"] = Service("temporal", command, temporal.environment, facts)
        self._point_workers_at(temporal.address)

    def _point_workers_at(self, address: str) -> None:
        if self._environment.get("PERDURE_TEMPORAL_ADDRESS") != address:
            self._environment["PERDURE_TEMPORAL_ADDRESS"] = address
            for worker in self._workers():
                worker.stop()

    def _add_module(self, name: str, module: str, arguments: list[str]) -> None:
        command = [sys.executable, "-P", "-m", module, *arguments]
        self._services[name] = Service(name, lambda: command, self._environment, is_worker=module == _WORKER_MODULE)

    def _tend(self) -> None:
        self._follow_requests()
        for service in self._services.values():
            if not (self._is_draining and service.is_worker):
                service.tend(self._home.logs)
        self._publish_state()

    def _look_for_life(self) -> None:
        for service in self._services.values():
            service.look_for_life()
        rotate(self._home.logs / "supervisor.log")

    def _follow_requests(self) -> None:
        """Add and remove services as the files of `Home.request_service` come, change and go."""
        wanted = self._home.requested_services()
        for name, request in list(self._requested.items()):
            if wanted.get(name) != request:
                self._services.pop(name).stop()
                del self._requested[name]
        for name, request in wanted.items():
            if name not in self._services:
                self._add_module(name, request["module"], request["arguments"])
                self._requested[name] = request

    def _publish_state(self) -> None:
        own = ServiceState(pid=os.getpid(), born=psutil.Process().create_time())
        services = {name: service.entry() for name, service in self._services.items()}
        state = json.dumps(StackState(supervisor=own, services=services, home=str(self._home.path), code=self._code))
        if state != self._published:
            write_private(self._home.stack_state, state)
            self._published = state


def _saved_proxies(home: Home) -> dict[str, str]:
    """`service install` puts a proxy whose address holds a password into .env, where no unit file shows it."""
    with suppress(PerdureError):
        secrets = Secrets(home)
        return {name: value for name in PROXY_VARIABLES if (value := secrets.get(name))}
    return {}


def _take(held: ExitStack, path: Path) -> bool:
    """Lock a file for as long as the supervisor lives. Clients hold the lock for an instant when they test it."""
    file = held.enter_context(path.open("a"))
    for _ in range(20):
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.05)
    return False


if __name__ == "__main__":
    try:
        Supervisor(Home.find(), Plan(**json.loads(sys.argv[1]))).run()
    except PerdureError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)

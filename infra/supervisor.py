"""Keeps Postgres, Temporal, a worker and any requested services running: `python -m perdure.infra.supervisor`."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from perdure.core.errors import DiskFullError, PerdureError
from perdure.core.home import Home, ServiceRequest, ServiceState, write_private
from perdure.infra.postgres import Identity, Postgres
from perdure.infra.temporal import Temporal

_LOG_BYTES = 20_000_000
_STEADY_SECONDS = 10


@dataclass(frozen=True)
class Plan:
    """Which of the stack's servers are embedded."""

    postgres: bool
    temporal: bool
    ui_port: int  # 0 for any


def living(entry: ServiceState) -> psutil.Process | None:
    """The process that an entry of the state file names, unless it is gone and its pid has passed to another."""
    pid = entry.get("pid")
    if not pid:
        return None
    with suppress(psutil.Error, KeyError, TypeError):
        process = psutil.Process(pid)
        is_same = abs(process.create_time() - entry["born"]) < 2
        if is_same and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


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


@dataclass
class Service:
    """A process that the supervisor keeps running."""

    name: str
    command: Callable[[], list[str]]
    environment: dict[str, str]
    facts: ServiceState = field(default_factory=ServiceState)  # its addresses, for the state file
    identity: Identity = field(default_factory=Identity)
    stop_signal: int = signal.SIGTERM
    stop_seconds: float = 8
    process: "subprocess.Popen[bytes] | None" = None
    born: float = 0
    failures: int = 0
    exit_code: int | None = None
    due: float = 0

    def tend(self, logs: Path) -> None:
        """Start the service if it is not running: at once, but more slowly if it keeps dying young."""
        log = logs / f"{self.name}.log"
        if self.process and self.process.poll() is not None:
            self._note_exit(self.process.returncode)
        if not self.process and time.monotonic() >= self.due:
            self._start(log)
        _rotate(log)

    def _note_exit(self, code: int) -> None:
        if time.time() - self.born < _STEADY_SECONDS:
            self.failures += 1
        else:
            self.failures = 0
        self.exit_code = code
        self.process = None
        delay = min(10, 0.5 * max(0, self.failures - 3))
        self.due = time.monotonic() + delay
        print(f"{time.ctime()}: {self.name} ended with code {code}", flush=True)

    def _start(self, log: Path) -> None:
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self.environment,
                cwd="/",
                start_new_session=True,
                **self.identity,
            )
        self.born = psutil.Process(self.process.pid).create_time()

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)
            try:
                self.process.wait(self.stop_seconds)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def entry(self) -> ServiceState:
        pid = self.process.pid if self.process else None
        return ServiceState(pid=pid, born=self.born, failures=self.failures, exit_code=self.exit_code) | self.facts


def _rotate(log: Path) -> None:
    if log.exists() and log.stat().st_size > _LOG_BYTES:
        with suppress(OSError):  # on a full disk, the room is worth more than the old lines
            shutil.copyfile(log, log.with_suffix(".log.1"))
        os.truncate(log, 0)


class Supervisor:
    """Runs one home's services until it is told to stop, or the home is removed."""

    def __init__(self, home: Home, plan: Plan) -> None:
        self._home = home
        self._plan = plan
        self._environment = os.environ | {"PERDURE_HOME": str(home.path)}
        self._services: dict[str, Service] = {}
        self._requested: dict[str, ServiceRequest] = {}
        self._published = ""

    def run(self) -> None:
        ending = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: ending.set())
        with ExitStack() as held:
            if not _take(held, self._home.supervisor_lock):
                return
            end_remains(self._home)
            self._add_core(held)
            identity = self._home.supervisor_lock.stat().st_ino
            lock = self._home.supervisor_lock
            try:
                # A home that was removed takes its stack with it.
                while not ending.is_set() and lock.exists() and lock.stat().st_ino == identity:
                    try:
                        self._tend()
                    except (OSError, DiskFullError) as error:
                        with suppress(OSError):
                            print(f"{time.ctime()}: {error}", flush=True)
                    ending.wait(0.2)
            finally:
                for service in reversed(self._services.values()):
                    service.stop()
                self._home.stack_state.unlink(missing_ok=True)

    def _add_core(self, held: ExitStack) -> None:
        if self._plan.postgres:
            self._add_postgres(held)
        if self._plan.temporal:
            self._add_temporal()
        self._add_module("worker", "perdure.workers", [])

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
        environment = {"TEMPORAL_VERSION_CHECK_DISABLED": "true", "HOME": str(temporal.database.parent)}
        self._services["temporal"] = Service("temporal", temporal.command, environment, facts)
        self._environment["PERDURE_TEMPORAL_ADDRESS"] = temporal.address

    def _add_module(self, name: str, module: str, arguments: list[str]) -> None:
        command = [sys.executable, "-P", "-m", module, *arguments]
        self._services[name] = Service(name, lambda: command, self._environment)

    def _tend(self) -> None:
        self._follow_requests()
        for service in self._services.values():
            service.tend(self._home.logs)
        self._publish_state()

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
        state = json.dumps({"supervisor": own, "services": services})
        if state != self._published:
            write_private(self._home.stack_state, state)
            self._published = state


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

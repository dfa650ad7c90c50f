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
from typing import Any

import psutil

from perdure.core.errors import DiskFullError, PerdureError
from perdure.core.home import Home, read_json, write_private
from perdure.infra.postgres import Postgres
from perdure.infra.temporal import Temporal

_LOG_BYTES = 20_000_000
_STEADY_SECONDS = 10


def living(entry: dict[str, Any]) -> psutil.Process | None:
    """The process that an entry of the state file names, unless it is gone and its pid has passed to another."""
    with suppress(psutil.Error, KeyError, TypeError):
        process = psutil.Process(entry["pid"]) if entry["pid"] else None
        if process and abs(process.create_time() - entry["born"]) < 2 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def end_remains(home: Home) -> None:
    """End what a killed supervisor left running."""
    for name, entry in reversed(read_json(home.stack_state).get("services", {}).items()):
        if process := living(entry):
            with suppress(psutil.Error):
                process.send_signal(signal.SIGQUIT if name == "postgres" else signal.SIGKILL)
            deadline = time.monotonic() + 5
            while living(entry) and time.monotonic() < deadline:
                time.sleep(0.02)
    home.stack_state.unlink(missing_ok=True)


@dataclass
class Service:
    name: str
    command: Callable[[], list[str]]
    environment: dict[str, str]
    facts: dict[str, Any] = field(default_factory=dict)
    identity: dict[str, Any] = field(default_factory=dict)
    stop_signal: int = signal.SIGTERM
    process: "subprocess.Popen[bytes] | None" = None
    born: float = 0
    failures: int = 0
    exit_code: int | None = None
    due: float = 0

    def tend(self, logs: Path) -> None:
        """Start the service if it is not running: at once, but more slowly if it keeps dying young."""
        log = logs / f"{self.name}.log"
        if self.process and self.process.poll() is not None:
            self.failures = self.failures + 1 if time.time() - self.born < _STEADY_SECONDS else 0
            self.exit_code = self.process.returncode
            self.process = None
            self.due = time.monotonic() + min(10, 0.5 * max(0, self.failures - 3))
            print(f"{time.ctime()}: {self.name} ended with code {self.exit_code}", flush=True)
        if not self.process and time.monotonic() >= self.due:
            with log.open("ab") as output:
                self.process = subprocess.Popen(
                    self.command(), stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=self.environment,
                    cwd="/", start_new_session=True, **self.identity,
                )  # fmt: skip
            self.born = psutil.Process(self.process.pid).create_time()
        if log.exists() and log.stat().st_size > _LOG_BYTES:
            with suppress(OSError):  # on a full disk, the room is worth more than the old lines
                shutil.copyfile(log, log.with_suffix(".log.1"))
            os.truncate(log, 0)

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)
            try:
                self.process.wait(60 if self.name == "postgres" else 8)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()

    def entry(self) -> dict[str, Any]:
        pid = self.process and self.process.pid
        return {"pid": pid, "born": self.born, "failures": self.failures, "exit_code": self.exit_code} | self.facts


class Supervisor:
    def __init__(self, home: Home, plan: dict[str, Any]) -> None:
        """`plan` says which services are embedded: {"postgres": bool, "temporal": bool, "ui_port": int}."""
        self._home = home
        self._plan = plan
        self._environment = os.environ | {"PERDURE_HOME": str(home.path)}
        self._services: dict[str, Service] = {}
        self._requested: dict[str, dict[str, Any]] = {}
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
        if self._plan["postgres"]:
            postgres = Postgres(self._home)
            if not _take(held, postgres.folder / "supervisor.lock"):
                raise PerdureError(f"Another home, perhaps a copy of this one, is using {postgres.folder}.")

            def command() -> list[str]:
                postgres.clear_remains()
                return postgres.command()

            facts = {"data": str(postgres.data), "url": postgres.url}
            self._services["postgres"] = Service("postgres", command, {}, facts, postgres.identity, signal.SIGINT)
            self._environment["PERDURE_DATABASE_URL"] = postgres.url
        if self._plan["temporal"]:
            temporal = Temporal.on_free_ports(self._home, self._plan["ui_port"])
            facts = {"address": temporal.address, "ui": temporal.ui, "data": str(temporal.database)}
            quiet = {"TEMPORAL_VERSION_CHECK_DISABLED": "true", "HOME": str(temporal.database.parent)}
            self._services["temporal"] = Service("temporal", temporal.command, quiet, facts)
            self._environment["PERDURE_TEMPORAL_ADDRESS"] = temporal.address
        self._add_module("worker", "perdure.workers", [])

    def _add_module(self, name: str, module: str, arguments: list[str]) -> None:
        self._services[name] = Service(
            name, lambda: [sys.executable, "-P", "-m", module, *arguments], self._environment
        )

    def _tend(self) -> None:
        wanted = {path.stem: read_json(path) for path in self._home.folder("stack/services").glob("*.json")}
        for name in [name for name, request in self._requested.items() if wanted.get(name) != request]:
            self._services.pop(name).stop()
            del self._requested[name]
        for name, request in wanted.items():
            if request and name not in self._services:
                self._add_module(name, request["module"], request["arguments"])
                self._requested[name] = request
        for service in self._services.values():
            service.tend(self._home.logs)
        own = {"pid": os.getpid(), "born": psutil.Process().create_time()}
        state = json.dumps({"supervisor": own, "services": {n: s.entry() for n, s in self._services.items()}})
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
        Supervisor(Home.find(), json.loads(sys.argv[1])).run()
    except PerdureError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)

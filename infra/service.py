"""One process that the supervisor keeps running: it is started again when it dies, and killed when it freezes."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from perdure.core.home import ServiceState
from perdure.infra.postgres import Identity

# Names the pipe to which a worker's event loop writes every second.
PULSE_VARIABLE = "PERDURE_PULSE"
# Has a worker finish its model calls and tools, and exit.
DRAIN_SIGNAL = signal.SIGUSR1
DRAIN_SECONDS = 600
# Has a worker write to its log where its threads stand.
TRACE_SIGNAL = signal.SIGUSR2
FROZEN_SECONDS = 20
_LOG_BYTES = 20_000_000
_STEADY_SECONDS = 10


def living(entry: ServiceState) -> psutil.Process | None:
    """The process that an entry of the state file names, unless it is gone and its pid has passed to another."""
    pid = entry.get("pid")
    if not pid:
        return None
    with suppress(psutil.Error, KeyError, TypeError):
        process = psutil.Process(pid)
        is_same = abs(process.create_time() - entry["born"]) < 2
        if is_same and is_alive(process):
            return process
    return None


def is_alive(process: psutil.Process) -> bool:
    """A killed process shows as a zombie while its other threads still hold its sockets and its locks."""
    with suppress(psutil.Error):
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False


def log(text: str) -> None:
    with suppress(OSError):
        print(f"{time.ctime()}: {text}", flush=True)


def rotate(file: Path) -> None:
    if file.exists() and file.stat().st_size > _LOG_BYTES:
        with suppress(OSError):  # on a full disk, the room is worth more than the old lines
            shutil.copyfile(file, file.with_suffix(".log.1"))
        os.truncate(file, 0)


@dataclass
class Service:
    name: str
    command: Callable[[], list[str]]
    environment: dict[str, str]
    facts: ServiceState = field(default_factory=ServiceState)  # its addresses, for the state file
    identity: Identity = field(default_factory=Identity)
    stop_signal: int = signal.SIGTERM
    stop_seconds: float = 8
    is_worker: bool = False
    process: "subprocess.Popen[bytes] | None" = None
    born: float = 0
    failures: int = 0
    exit_code: int | None = None
    due: float = 0
    _pulse: int | None = None
    _has_pulsed: bool = False
    _silent_looks: int = 0

    @property
    def is_running(self) -> bool:
        return bool(self.process and self.process.poll() is None)

    def tend(self, logs: Path) -> None:
        """Start the service if it is not running: at once, but more slowly if it keeps dying young."""
        file = logs / f"{self.name}.log"
        if self.process and self.process.poll() is not None:
            self._note_exit(self.process.returncode)
        if not self.process and time.monotonic() >= self.due:
            self._start(file)
        rotate(file)

    def look_for_life(self) -> None:
        """Call every second. Looks are counted, not seconds, so a machine that stood still takes nobody for frozen."""
        if not self.process or self._shows_life(self.process.pid):
            self._silent_looks = 0
            return
        self._silent_looks += 1
        if self._silent_looks == FROZEN_SECONDS - 1 and self._has_pulsed:
            self.signal(TRACE_SIGNAL)
        if self._silent_looks == FROZEN_SECONDS:
            log(f"{self.name} has been frozen for {FROZEN_SECONDS} s, and is replaced")
            self.signal(signal.SIGKILL)

    def signal(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)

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

    def _shows_life(self, pid: int) -> bool:
        if self._pulse is not None:
            with suppress(BlockingIOError):
                if os.read(self._pulse, 4096):
                    self._has_pulsed = True
                    return True
        with suppress(psutil.Error):
            return not self._has_pulsed and psutil.Process(pid).status() != psutil.STATUS_STOPPED
        return True

    def _note_exit(self, code: int) -> None:
        if time.time() - self.born < _STEADY_SECONDS:
            self.failures += 1
        else:
            self.failures = 0
        self.exit_code = code
        self.process = None
        delay = min(10, 0.5 * max(0, self.failures - 3))
        self.due = time.monotonic() + delay
        log(f"{self.name} ended with code {code}")

    def _start(self, file: Path) -> None:
        command = self.command()
        environment = dict(self.environment)
        passed = []
        if self.is_worker:
            # With a heap for each thread, glibc would hold on to several megabytes more.
            environment.setdefault("MALLOC_ARENA_MAX", "1")
            passed.append(self._new_pulse())
            environment[PULSE_VARIABLE] = str(passed[0])
        try:
            with file.open("ab") as output:
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=environment,
                    cwd="/",
                    start_new_session=True,
                    pass_fds=passed,
                    **self.identity,
                )
        finally:
            for descriptor in passed:
                os.close(descriptor)
        self.born = psutil.Process(self.process.pid).create_time()
        self._silent_looks = 0

    def _new_pulse(self) -> int:
        """Returns the end that the worker writes to."""
        if self._pulse is not None:
            os.close(self._pulse)
        self._pulse, writable = os.pipe()
        os.set_blocking(self._pulse, False)
        self._has_pulsed = False
        return writable

"""The worker's half: child processes that are used again while they behave, and killed when they do not."""

import asyncio
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from perdure.core.errors import error_for
from perdure.tools.isolation.child import LENGTH_BYTES, Raised, framed
from perdure.tools.tool import Suspended, ToolError

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.05
_LOOKS_A_SECOND = 20
_START_SECONDS = 60
_LARGEST_ANSWER = 200_000_000
_LOGGED_BYTES = 100_000  # of what one call prints


class StoppedError(ToolError):
    """The child crashed, or was killed at one of its limits."""


@dataclass(frozen=True)
class Limits:
    name: str  # what the model is told was running
    seconds: float | None
    megabytes: int
    advice: str = ""  # how to allow more memory


class Child:
    def __init__(self) -> None:
        self._channel, channel = socket.socketpair()
        self._printed, printed = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        passed = [channel.fileno(), lifeline]
        with channel, printed, open(lifeline):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "perdure.tools.isolation", *map(str, passed)],
                stdin=subprocess.DEVNULL,
                stdout=printed.fileno(),
                stderr=printed.fileno(),
                pass_fds=passed,
                start_new_session=True,
            )
        self._channel.setblocking(False)
        self._printed.setblocking(False)
        self._output = bytearray()
        asyncio.get_running_loop().add_reader(self._printed, self._read_output)
        self._is_busy = False
        self._is_ready = False

    @property
    def is_usable(self) -> bool:
        return not self._is_busy and self._process.poll() is None

    def _megabytes(self, with_descendants: bool) -> float:
        """Finding the processes that it has started takes a while, so that is not done at every look."""
        with suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            family = process.children(recursive=True) if with_descendants else []
            return (process.memory_info().rss + sum(each.memory_full_info().uss for each in family)) / 1e6
        return 0

    async def call(self, limits: Limits, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function that can be imported by its name. Starting the process does not count toward its time."""
        if not self._is_ready:
            self._is_ready = True
            await self.call(Limits(limits.name, _START_SECONDS, limits.megabytes), os.getpid)
        self._is_busy = True
        exchange = asyncio.create_task(self._exchange(framed((function, arguments))))
        try:
            answer = await self._watched(exchange, limits)
        finally:
            exchange.cancel()
            await asyncio.wait([exchange])
            self._log_output(limits.name)
        self._is_busy = False

        if isinstance(answer, Suspended):
            raise answer
        if isinstance(answer, Raised) and answer.code:
            raise error_for(answer.code, answer.message)
        if isinstance(answer, Raised):
            raise ToolError(f"{limits.name} failed with {answer.kind}: {answer.message}".removesuffix(": "))
        return answer

    def end(self) -> None:
        """One that is in the middle of a call is killed with all that it has started. An idle one dies alone."""
        with suppress(ProcessLookupError, PermissionError):
            if self._is_busy:
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        asyncio.get_running_loop().remove_reader(self._printed)
        asyncio.get_running_loop().run_in_executor(None, self._clear_up)

    def _clear_up(self) -> None:
        self._process.wait()
        self._channel.close()
        self._printed.close()
        os.close(self._lifeline)

    async def _watched(self, exchange: "asyncio.Task[bytes | None]", limits: Limits) -> Any:
        began = time.monotonic()
        looks = 0
        while True:
            looks += 1
            await asyncio.wait([exchange], timeout=None if exchange.done() else _LOOK_SECONDS)
            if exchange.done() and (answer := exchange.result()) is not None:
                return pickle.loads(answer)
            if (code := self._process.poll()) is not None:
                raise StoppedError(f"{limits.name} {_how_it_ended(code)}.")
            if self._megabytes(with_descendants=looks % _LOOKS_A_SECOND == 0) > limits.megabytes:
                used = f"used more than {limits.megabytes:,} MB of memory, and was stopped."
                raise StoppedError(f"{limits.name} {used} {limits.advice}".strip())
            if limits.seconds is not None and time.monotonic() - began > limits.seconds:
                raise StoppedError(f"{limits.name} did not finish within {limits.seconds:g} s, and was stopped.")
            if exchange.done():  # it has closed its socket, and is about to end
                await asyncio.sleep(_LOOK_SECONDS)

    async def _exchange(self, request: bytes) -> bytes | None:
        """None if the child went away."""
        with suppress(EOFError, ConnectionError):
            await asyncio.get_running_loop().sock_sendall(self._channel, request)
            length = int.from_bytes(await self._receive(LENGTH_BYTES))
            if length > _LARGEST_ANSWER:
                raise StoppedError(f"The result has more than {_LARGEST_ANSWER:,} bytes.")
            return await self._receive(length)
        return None

    async def _receive(self, count: int) -> bytes:
        received = bytearray()
        while len(received) < count:
            piece = await asyncio.get_running_loop().sock_recv(self._channel, min(1 << 20, count - len(received)))
            if not piece:
                raise EOFError
            received += piece
        return bytes(received)

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            printed = self._printed.recv(1 << 20)
            if not printed:
                asyncio.get_running_loop().remove_reader(self._printed)
            self._output += printed
            del self._output[:-_LOGGED_BYTES]

    def _log_output(self, name: str) -> None:
        """Through the worker's logger, which blanks out keys."""
        self._read_output()
        if self._output:
            log.warning("%s printed:\n%s", name, self._output.decode(errors="replace").rstrip())
        self._output.clear()


def _how_it_ended(code: int) -> str:
    if code >= 0:
        return f"ended its process with exit code {code}"
    if code == -signal.SIGKILL:
        return "was killed with SIGKILL, perhaps because the machine ran out of memory"
    names = {number.value: number.name for number in signal.Signals}
    return f"crashed with {names.get(-code, 'a signal')} ({signal.strsignal(-code)})"


class Pool:
    """Calls past `size` wait for a child. The last one used is used next, and `kept` of them never retire."""

    def __init__(self, size: int, idle_seconds: float, kept: int = 0) -> None:
        self._slots = asyncio.Semaphore(size)
        self._idle_seconds = idle_seconds
        self._kept = kept
        self._idle: dict[Child, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def child(self) -> AsyncIterator[Child]:
        async with self._slots:
            child = self._take()
            try:
                yield child
            finally:
                if child.is_usable:
                    self._idle[child] = asyncio.get_running_loop().call_later(self._idle_seconds, self._retire, child)
                else:
                    child.end()

    async def aclose(self) -> None:
        for child, retirement in self._idle.items():
            retirement.cancel()
            child.end()
        self._idle.clear()

    def _take(self) -> Child:
        while self._idle:
            child, retirement = self._idle.popitem()
            retirement.cancel()
            if child.is_usable:
                return child
            child.end()
        return Child()

    def _retire(self, child: Child) -> None:
        if len(self._idle) > self._kept:
            del self._idle[child]
            child.end()

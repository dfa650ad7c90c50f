"""Commands on another machine, over one connection that all sessions share and that is made again when it breaks."""

import logging
import select
import shlex
import threading
import time
from collections import defaultdict
from collections.abc import Hashable
from contextlib import closing, suppress
from functools import cached_property

import paramiko

from perdure.backends.local import in_thread
from perdure.backends.sandbox import (
    Completed,
    Sandbox,
    SandboxError,
    SandboxHandle,
    SandboxSpec,
    SandboxTimeoutError,
    SandboxUnavailableError,
)
from perdure.backends.ssh_route import CONNECT_SECONDS, Hop, cause_of, connect, last_transport, route

logging.getLogger("paramiko").setLevel(logging.CRITICAL)  # it logs a traceback for each failure that it also raises

# The login shell may be fish or csh, so it is given only this. The command is the first line of the input.
_ENTRY = """sh -c 'IFS= read -r line && eval "$line"'"""
_BEGIN = b"\1perdure\1"  # whatever comes before it, on either stream, is from a login script
_CHANNELS = 8  # sshd allows 10 by default


class _Connection:
    """The shared connection to one host, through its jump hosts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clients: list[paramiko.SSHClient] = []
        self.channels = threading.Semaphore(_CHANNELS)

    def transport(self, hops: tuple[Hop, ...], spec: SandboxSpec) -> paramiko.Transport:
        with self._lock:
            transport = last_transport(self._clients)
            if not (transport and transport.is_active()):
                for client in reversed(self._clients):
                    with suppress(OSError, EOFError):
                        client.close()
                self._clients = connect(hops, spec)
                transport = last_transport(self._clients)
                assert transport
                transport.set_keepalive(15)
            return transport


_CONNECTIONS: defaultdict[tuple[Hop, ...], _Connection] = defaultdict(_Connection)


class SshSandbox(Sandbox):
    isolated = False
    loses = "The shell's directory and exports were reset, and background commands can no longer be followed."

    @cached_property
    def _hops(self) -> tuple[Hop, ...]:
        return route(self.spec.settings, self.spec.home)

    @property
    def machine(self) -> Hashable:
        return self._hops

    @property
    def _state(self) -> str:
        return f".local/state/perdure/{self.spec.name}"

    async def start(self) -> SandboxHandle:
        return await self.settle(self.spec.settings.workspace, self._state)

    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        words = shlex.join(argv).replace("\n", "'\"$n\"'")
        mark = "printf '\\1perdure\\1'"
        line = f"n=$(printf '\\nx'); n=${{n%x}}; {mark}; {mark} >&2; exec {words}\n"
        sent = line.encode(errors="surrogateescape") + stdin
        done = await in_thread(self._run, _CONNECTIONS[self._hops], sent, timeout)
        if _BEGIN not in done.stdout:
            raise SandboxError(f"{self._hops[-1].label} did not run sh: {done.complaint}")
        _, _, stdout = done.stdout.partition(_BEGIN)
        _, _, stderr = done.stderr.partition(_BEGIN)
        return Completed(done.code, stdout, stderr)

    async def destroy(self) -> None:
        """Remove the runner's state. The workspace is the user's, and stays."""
        await self.run(["sh", "-c", 'rm -rf "${HOME:?}/$1"', "sh", self._state])

    def _run(self, connection: _Connection, stdin: bytes, timeout: float) -> Completed:
        with connection.channels:
            transport = connection.transport(self._hops, self.spec)
            try:
                with closing(transport.open_session(timeout=CONNECT_SECONDS)) as channel:
                    # paramiko would wait for ever for the answer on a link that has gone silent.
                    watchdog = threading.Timer(2 * CONNECT_SECONDS, transport.close)
                    watchdog.start()
                    try:
                        channel.exec_command(_ENTRY)
                    finally:
                        watchdog.cancel()
                    if done := _exchange(channel, stdin, timeout):
                        return done
                transport.open_session(timeout=CONNECT_SECONDS).close()  # tells a slow command from a dead link
                raise SandboxTimeoutError(f"A command on {self._hops[-1].label} did not finish within {timeout:g} s.")
            except (paramiko.SSHException, OSError, EOFError) as error:
                if not isinstance(error, paramiko.ChannelException):
                    transport.close()
                problem = f"The SSH connection to {self._hops[-1].label} broke: {cause_of(error)}."
                raise SandboxUnavailableError(problem) from error


def _exchange(channel: paramiko.Channel, stdin: bytes, timeout: float) -> Completed | None:
    """Send and receive side by side, since a full window in either direction stops the other. None at the timeout."""
    deadline = time.monotonic() + timeout
    unsent = memoryview(stdin)
    stdout = bytearray()
    stderr = bytearray()
    waiting = select.poll()
    waiting.register(channel, select.POLLIN)
    while time.monotonic() < deadline:
        while unsent and channel.send_ready() and not channel.closed:
            with suppress(OSError):  # the command ended without reading it all
                sent = channel.send(bytes(unsent[:32768]))
                unsent = unsent[sent:]
                if not unsent:
                    channel.shutdown_write()
        ended = channel.eof_received or channel.closed
        while channel.recv_ready():
            stdout += channel.recv(1 << 20)
        while channel.recv_stderr_ready():
            stderr += channel.recv_stderr(1 << 20)
        if not ended:
            waiting.poll(5 if unsent else 500)
        elif channel.status_event.wait(0.5):
            if channel.exit_status < 0:
                raise EOFError
            return Completed(channel.exit_status, bytes(stdout), bytes(stderr))
    return None

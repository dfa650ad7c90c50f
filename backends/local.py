"""Commands on the worker's own machine, as the worker's user. This is no security boundary."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from perdure.backends.sandbox import (
    Completed,
    Sandbox,
    SandboxError,
    SandboxHandle,
    SandboxTimeoutError,
    SandboxUnavailableError,
)
from perdure.core.ids import token

T = TypeVar("T")
# A file tool or a launch occupies a thread for as long as its sandbox takes.
_THREADS = ThreadPoolExecutor(256, thread_name_prefix="command")
_INHERITED = ("PATH", "HOME", "USER", "LANG", "TMPDIR")


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Like asyncio.to_thread, whose few threads would soon all be waiting on commands."""
    return await asyncio.get_running_loop().run_in_executor(_THREADS, function, *arguments)


def host_environment() -> dict[str, str]:
    """The worker's environment, with none of its secrets."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return environment | {"PATH": f"{environment.get('PATH', '')}:{os.defpath}".lstrip(":")}


async def run_on_host(argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
    environment = host_environment()

    def run() -> Completed:
        try:
            done = subprocess.run(argv, input=stdin, capture_output=True, timeout=timeout, env=environment, cwd="/")
        except subprocess.TimeoutExpired as error:
            raise SandboxTimeoutError(f"{argv[0]} did not finish within {timeout:g} s.") from error
        except FileNotFoundError as error:
            raise SandboxError(f"{argv[0]} is not installed on this machine.") from error
        except BlockingIOError as error:
            raise SandboxUnavailableError("This machine cannot start another process just now.") from error
        return Completed(done.returncode, done.stdout, done.stderr)

    return await in_thread(run)


def instance_of(folder: Path) -> str:
    """A name that lasts as long as the folder does. A link is made and read in one step, so workers agree on it."""
    marker = folder / "instance"
    if not marker.is_symlink():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            marker.symlink_to(token(12))
    return os.readlink(marker)


class LocalSandbox(Sandbox):
    isolated = False
    loses = "The shell's directory and exports were reset. Your files are untouched."

    @property
    def machine(self) -> Hashable:
        return "local"

    @property
    def _state(self) -> Path:
        return self.spec.home.folder("sandboxes") / self.spec.name

    async def start(self) -> SandboxHandle:
        # A workspace that is gone is no error here: its commands must still be followed and stopped.
        workspace = Path(self.spec.directory)
        if workspace.is_relative_to(self.spec.home.path) and not os.path.lexists(workspace):
            workspace.mkdir(parents=True, exist_ok=True)
        return SandboxHandle(instance_of(self._state), self.spec.directory, str(self._state))

    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        return await run_on_host(argv, stdin, timeout)

    def environment(self, callers: dict[str, str]) -> dict[str, str]:
        return callers

    async def destroy(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self._state, ignore_errors=True)

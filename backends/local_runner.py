"""A shorter way to launch a command on the worker's own machine.

The runner's `start` needs four programs only to stage a command, wait a moment and read its output, and they take half
of a quick command's time. Here the worker does that itself. The claim and the detached process are the runner's own.
"""

import asyncio
import os
import shutil
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from perdure.backends.local import host_environment
from perdure.backends.runner import CHUNK_BYTES, DETACHED, INNER, Progress, Runner
from perdure.core.ids import token

_LINGER_SECONDS = 0.3
_SETSID = shutil.which("setsid")


class LocalRunner(Runner):
    async def _launch(self, name: str, where: tuple[str, ...], staged: bytes) -> Progress:
        claim = self._claim(name)
        if not _SETSID or os.path.exists(claim):
            return await super()._launch(name, where, staged)
        script = f"{claim}.{token(8)}"
        try:
            with open(script, "wb") as file:
                file.write(staged)
            argv = [_SETSID, "sh", "-c", DETACHED, "perdure", claim, *where, INNER, script]
            # As a session's leader, setsid forks and ends, so the command is no child of the worker's.
            launcher = Popen(
                argv,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=DEVNULL,
                env=host_environment(),
                cwd="/",
                start_new_session=True,
            )
        except OSError:  # nothing was launched, and the runner makes the folder or names the trouble
            return await super()._launch(name, where, staged)
        with launcher:
            await _linger(launcher.stdout)
        return _ended(claim) or await self.poll(name)


def _ended(claim: str) -> Progress | None:
    """The result of a command that has exited by itself. None leaves it to the runner to say what happened."""
    try:
        with open(f"{claim}/exit", "rb") as file:
            code = int(file.read())
        with open(f"{claim}/output", "rb") as file:
            output = file.read(CHUNK_BYTES)
    except (OSError, ValueError):
        return None
    if os.path.exists(f"{claim}/ended"):
        return None
    return Progress("exited", code, len(output), output)


async def _linger(pipe: Any) -> None:
    """Wait a moment for the detached process to end. It holds the pipe until then, and never writes to it."""
    loop = asyncio.get_running_loop()
    closed = asyncio.Event()
    loop.add_reader(pipe, closed.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await closed.wait()
    finally:
        loop.remove_reader(pipe)

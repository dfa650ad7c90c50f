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
_STREAMS: dict[str, Any] = {"stdin": DEVNULL, "stdout": PIPE, "stderr": DEVNULL}


class LocalRunner(Runner):
    async def _launch(self, name: str, where: tuple[str, ...], staged: bytes) -> Progress:
        claim = self._claim(name)
        if not _SETSID or os.path.exists(claim):
            return await super()._launch(name, where, staged)
        try:
            with open(script := f"{claim}.{token(8)}", "wb") as file:
                file.write(staged)
            argv = [_SETSID, "sh", "-c", DETACHED, "perdure", claim, *where, INNER, script]
            # As a session's leader, setsid forks and ends, so the command is no child of the worker's.
            launcher = Popen(argv, env=host_environment(), cwd="/", start_new_session=True, **_STREAMS)
        except OSError:  # nothing was launched, and the runner makes the folder or names the trouble
            return await super()._launch(name, where, staged)
        with launcher:
            await _linger(launcher.stdout)
        return _ended(claim) or await self.poll(name)


def _ended(claim: str) -> Progress | None:
    with suppress(OSError, ValueError), open(f"{claim}/exit", "rb") as code, open(f"{claim}/output", "rb") as output:
        ended = Progress("exited", int(code.read()), len(text := output.read(CHUNK_BYTES)), text)
        return None if os.path.exists(f"{claim}/ended") else ended
    return None


async def _linger(pipe: Any) -> None:
    """The detached process holds the pipe until it ends, and never writes to it."""
    loop = asyncio.get_running_loop()
    closed = asyncio.Event()
    loop.add_reader(pipe, closed.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await closed.wait()
    finally:
        loop.remove_reader(pipe)

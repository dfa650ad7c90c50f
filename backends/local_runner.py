"""A shorter way to launch a command on the worker's own machine.

The runner's `start` needs four programs only to stage a command, wait a moment and read its output, and they take half
of a quick command's time. Here the worker does that itself. The claim and the detached process are the runner's own.
"""

import asyncio
import os
import shutil
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import IO

from perdure.backends.local import host_environment
from perdure.backends.runner import CHUNK_BYTES, DETACHED, INNER, Progress, Runner
from perdure.core.ids import token

_LINGER_SECONDS = 0.3
_SETSID = shutil.which("setsid")


class LocalRunner(Runner):
    async def _launch(self, name: str, where: tuple[str, ...], staged: bytes) -> Progress:
        """All but a first launch that ends at once is left to the runner, which attaches or names the trouble."""
        claim = self._claim(name)
        if _SETSID and not os.path.exists(claim):
            with suppress(OSError, ValueError):
                with open(script := f"{claim}.{token(8)}", "wb") as file:
                    file.write(staged)
                await _detach([_SETSID, "sh", "-c", DETACHED, "perdure", claim, *where, INNER, script])
                with open(f"{claim}/exit", "rb") as code, open(f"{claim}/output", "rb") as output:
                    ended = Progress("exited", int(code.read()), len(text := output.read(CHUNK_BYTES)), text)
                if not os.path.exists(f"{claim}/ended"):
                    return ended
        return await super()._launch(name, where, staged)


async def _detach(argv: list[str]) -> None:
    """As a session's leader, setsid forks and ends, so the command is no child of the worker's."""
    environment = host_environment()
    with Popen(
        argv, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, env=environment, cwd="/", start_new_session=True
    ) as it:
        assert it.stdout
        await _linger(it.stdout)


async def _linger(pipe: IO[bytes]) -> None:
    """The detached process holds the pipe until it ends, and never writes to it."""
    loop, closed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pipe, closed.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await closed.wait()
    finally:
        loop.remove_reader(pipe)

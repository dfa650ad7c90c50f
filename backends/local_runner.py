"""A shorter way to launch a command on the worker's own machine.

The runner's `start` needs five programs only to stage a command, wait a moment and read its output, and they take half
of a quick command's time. Here the worker does that itself. The claim and the detached process are the runner's own.
"""

import os
import select
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from perdure.backends.local import host_environment, in_thread
from perdure.backends.runner import CHUNK_BYTES, DETACHED, INNER, Progress, Runner
from perdure.core.ids import token

_LINGER_MILLISECONDS = 300
_SETSID = shutil.which("setsid")


class LocalRunner(Runner):
    async def _launch(self, name: str, where: tuple[str, ...], staged: bytes) -> Progress:
        # Whatever is not a first launch that ends at once is left to the runner, which attaches or names the trouble.
        ended = await in_thread(_launch, Path(self._claim(name)), where, staged)
        return ended or await super()._launch(name, where, staged)


def _launch(claim: Path, where: tuple[str, ...], staged: bytes) -> Progress | None:
    if not _SETSID or claim.exists() or not claim.parent.is_dir():
        return None
    script = claim.with_name(f"{claim.name}.{token(8)}")
    try:
        script.write_bytes(staged)
        # As a session's leader, setsid forks, so the command is no child of the worker's.
        argv = [_SETSID, "sh", "-c", DETACHED, "perdure", str(claim), *where, INNER, str(script)]
        quiet = subprocess.DEVNULL
        launcher = subprocess.Popen(
            argv,
            stdin=quiet,
            stdout=subprocess.PIPE,
            stderr=quiet,
            env=host_environment(),
            cwd="/",
            start_new_session=True,
        )
    except OSError:
        script.unlink(missing_ok=True)
        return None
    with launcher:
        assert launcher.stdout
        closing = select.poll()  # the detached process holds the pipe until it ends, and never writes to it
        closing.register(launcher.stdout, select.POLLIN)
        closing.poll(_LINGER_MILLISECONDS)
    with suppress(OSError, ValueError):
        code = int((claim / "exit").read_bytes())
        if not os.path.exists(claim / "ended"):
            with (claim / "output").open("rb") as file:
                return Progress("exited", code, len(output := file.read(CHUNK_BYTES)), output)
    return None

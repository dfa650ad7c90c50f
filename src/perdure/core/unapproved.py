"""Keeps a turn from giving itself rights through Perdure's own command line or socket.

A command that nobody has approved for that carries a mark in its environment. This stops a model that tries the obvious
way, however it spells it. Only confinement stops one that is determined.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from perdure.core.errors import ForbiddenError
from perdure.core.home import Home

MARK = "PERDURE_COMMAND"  # set by backends/sh/detached.sh, to the command's claim


def refuse_if_in_turn(home: Home, pid: int) -> None:
    """Raise if a process comes from an unapproved command of this home's turns."""
    if any(Path(claim).is_relative_to(home.path) for claim in _marks(pid)):
        raise ForbiddenError(
            "A turn cannot change Perdure from inside a script. Run `perdure` as a command of its own, "
            "which asks the user for approval."
        )


def _marks(pid: int) -> Iterator[str]:
    import psutil

    with suppress(psutil.Error):
        process: psutil.Process | None = psutil.Process(pid)
        while process:
            with suppress(psutil.Error):
                if claim := process.environ().get(MARK):
                    yield claim
            if "perdure.infra.supervisor" in process.cmdline():
                return
            process = process.parent()

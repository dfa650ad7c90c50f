"""Finds a bubblewrap that can confine commands on this machine."""

import shutil
import subprocess
import sys
from functools import cache

from perdure.core.errors import PerdureError
from perdure.infra import programs

# As for a confined command: a session's namespaces, and the command's own inside them.
_OUTER = ("--unshare-user", "--unshare-pid", "--unshare-net", "--dev-bind", "/", "/", "--proc", "/proc")
_INNER = ("--unshare-user", "--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev")
_TRIAL_SECONDS = 30


class CannotConfineError(PerdureError):
    """Its message is the cause, as a whole sentence."""


@cache
def find() -> str:
    """The system's program, or else conda-forge's, once it has been seen to work."""
    if sys.platform != "linux":
        raise CannotConfineError("Confinement needs Linux.")
    if not shutil.which("nsenter"):
        raise CannotConfineError("Confinement needs nsenter, from the package util-linux.")
    program = shutil.which("bwrap") or _downloaded()
    trial = [program, *_OUTER, program, *_INNER, "true"]
    try:
        done = subprocess.run(trial, capture_output=True, text=True, errors="replace", timeout=_TRIAL_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotConfineError(f"{program} does not run: {error}.") from error
    if done.returncode:
        complaint = done.stderr.strip().rstrip(".") or f"exit code {done.returncode}"
        raise CannotConfineError(f"This machine does not let bubblewrap make user namespaces ({complaint}).")
    return program


def _downloaded() -> str:
    try:
        return str(programs.program("bubblewrap", "bwrap"))
    except PerdureError as error:
        raise CannotConfineError(f"Confinement needs the package bubblewrap. {error}") from error

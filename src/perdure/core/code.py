"""Which Perdure a running stack was started from, so that the first command after an upgrade can tell."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

import perdure
from perdure.core.home import Code, Home

_PACKAGE = Path(perdure.__file__).parent


def installed() -> Code:
    """What this process was started from, as it is on the disk now."""
    migrations = os.listdir(_PACKAGE / "store/migrations")
    return Code(
        version=perdure.__version__,
        migration=max(int(name.partition("_")[0]) for name in migrations if name.endswith(".sql")),
        python=sys.executable,
        package=str(_PACKAGE),
        stamp=_stamp(),
    )


def why_outdated(home: Home) -> str | None:
    """Why the home's stack must be replaced. One that another environment started stays, unless it is older."""
    state = home.stack()
    if not state:
        return None
    running = state.get("code")
    if not running:
        return "The stack runs an older Perdure."
    if state.get("home") != str(home.path):
        return f"The home was moved from {state.get('home')} while its stack ran."
    if not (os.path.exists(running["python"]) and os.path.exists(running["package"])):
        return f"The stack was started from {running['python']}, whose environment was moved or removed."

    ours = installed()
    if running["package"] == ours["package"] and running["stamp"] == ours["stamp"]:
        return None
    if running["package"] != ours["package"] and not _is_newer(ours, running):
        return None
    if running["version"] == ours["version"]:
        return "Perdure's files have changed since the stack started."
    return f"The stack runs Perdure {running['version']}, and this is {ours['version']}."


def _is_newer(one: Code, other: Code) -> bool:
    from packaging.version import Version

    return (Version(one["version"]), one["migration"]) > (Version(other["version"]), other["migration"])


def _stamp() -> str:
    marks = []
    for folder, subfolders, names in os.walk(_PACKAGE, followlinks=True):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        for name in names:
            if name.endswith((".py", ".sql", ".sh")):
                with suppress(FileNotFoundError):  # an installer is at work
                    found = os.stat(f"{folder}/{name}")
                    marks.append(f"{name} {found.st_size} {found.st_mtime_ns}")
    return hashlib.sha256(os.fsencode("\n".join(sorted(marks)))).hexdigest()[:16]

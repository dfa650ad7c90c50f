"""Puts copies of the databases where the agent can read them. The questions and their answers never go there."""

import base64
import gzip
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from perdure.core.errors import LimitError
from perdure.core.settings.backends import Backend, LocalBackend
from perdure.research.sql.dataset import Database
from perdure.schemas.submission import MAX_SCRIPT_CHARACTERS


@dataclass(frozen=True)
class Workspace:
    """All sessions share one, so that they share the start of their prompt. No tool of theirs can write to it."""

    directory: Path
    setups: dict[str, str]  # by database: the command that brings it into a sandbox which cannot see the directory


def prepare(directory: Path, databases: list[Database], backend: Backend) -> Workspace:
    if isinstance(backend, LocalBackend) or getattr(backend, "mount_directory", False):
        for database in databases:
            shutil.copyfile(database.path, directory / ".partial")
            (directory / ".partial").replace(directory / database.path.name)
        return Workspace(directory, {})
    return Workspace(directory, {database.name: _unpacking(database.path) for database in databases})


def _unpacking(path: Path) -> str:
    packed = base64.encodebytes(gzip.compress(path.read_bytes(), mtime=0)).decode()
    script = f"base64 -d <<'_END_' | gzip -d > {shlex.quote(path.name)}\n{packed}_END_"
    if len(script) > MAX_SCRIPT_CHARACTERS:
        raise LimitError(
            f"{path} is too large to send to this backend. "
            "Use a confined local backend, or set `mount_directory = true` on a container's."
        )
    return script

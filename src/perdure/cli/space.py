"""What takes the room, for `doctor`."""

import os
from contextlib import suppress
from pathlib import Path

from perdure.client import SyncClient
from perdure.core.errors import PerdureError
from perdure.core.home import CHECKPOINTS, SCRATCH, UPGRADE_BACKUPS, Home
from perdure.infra import programs
from perdure.infra.postgres import Postgres

_WORTH_NAMING = 1_000_000
_FOLDERS = {
    "command output and shells": "sandboxes",
    "workspaces": "workspaces",
    "checkpoints": CHECKPOINTS,
    "confined commands' temporary files and caches": SCRATCH,
    "Temporal": "stack/temporal",
    "logs": "logs",
    "backups from before upgrades": UPGRADE_BACKUPS,
    "homes set aside by restore": "before-restore-*",
}


def described(home: Home) -> str:
    """The largest first."""
    sizes = {label: sum(map(_size_of, home.path.glob(pattern))) for label, pattern in _FOLDERS.items()}
    sizes["programs and models, for all homes"] = _size_of(programs.cache())
    label, size = _database(home)
    sizes[label] = size
    return _listed(sizes, "; ") or "under 1 MB"


def _database(home: Home) -> tuple[str, int]:
    with suppress(PerdureError), SyncClient(autostart=False, patience=0) as client:
        client.stack.health()
        space = client.stack.space()
        parts = _listed(space.parts, ", ")
        return f"the database ({parts})" if parts else "the database", space.database
    is_embedded = any(home.path.glob("stack/postgres*"))
    return "Postgres's files", _size_of(Postgres(home).folder) if is_embedded else 0


def _listed(sizes: dict[str, int], separator: str) -> str:
    largest = sorted(sizes.items(), key=lambda each: -each[1])
    return separator.join(f"{size / 1e6:,.0f} MB {label}" for label, size in largest if size >= _WORTH_NAMING)


def _size_of(folder: Path) -> int:
    """A file with several names counts once."""
    sizes = {}
    for place, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                found = os.lstat(os.path.join(place, name))
                sizes[found.st_ino] = found.st_size
    return sum(sizes.values())

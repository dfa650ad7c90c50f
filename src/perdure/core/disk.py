"""Tells a full disk from other trouble. Postgres and Temporal only go away or stall when they meet one."""

import os
from contextlib import suppress
from pathlib import Path

from perdure.core.errors import DiskFullError
from perdure.core.home import Home

# Postgres stops if it cannot make its next log file of 16 MB, and the work in flight needs room to end.
LEAST_FREE_BYTES = 32_000_000


def require_room(home: Home, *others: Path) -> None:
    """Raise if the disk of the home, of its running Postgres or of one of `others` is as good as full."""
    postgres_data = home.service("postgres").get("data")
    for folder in (home.path, postgres_data, *others):
        if folder:
            with suppress(OSError):
                _require_room_in(Path(folder))


def _require_room_in(folder: Path) -> None:
    disk = os.statvfs(folder)
    free = disk.f_bavail * disk.f_frsize
    # Some file systems report no size, or no count of files, at all.
    if disk.f_blocks and free < LEAST_FREE_BYTES:
        detail = f"{free // 10**6} MB are free, and Perdure needs {LEAST_FREE_BYTES // 10**6}"
        raise DiskFullError.at(folder, detail)
    if disk.f_files and not disk.f_favail:
        raise DiskFullError.at(folder, "it has no inodes left")

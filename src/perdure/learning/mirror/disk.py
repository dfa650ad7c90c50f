"""Reading and replacing files that an editor may be saving at the same moment."""

import asyncio
import fcntl
import hashlib
import os
import re
import signal
import stat
import sys
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from perdure.core.errors import LimitError
from perdure.core.skills import format

QUIET_SECONDS = 0.2
QUIET_SECONDS_IF_INCOMPLETE = 1.0
_CLOCK_TICK_SECONDS = 0.02  # two writes within one may leave the same times
_LONGEST_SAVE_SECONDS = 60
_STAGED = ".perdure-new"
# What editors, file managers and build tools leave in a folder.
_LITTER = re.compile(
    r"""\.(git|env|venv|idea|vscode|obsidian|DS_Store|perdure-new|[_#].*|.*\.sw[a-p]|goutputstream-.*|~lock\..*)
    | node_modules | __pycache__ | __MACOSX | Thumbs\.db | desktop\.ini | 4913 | \#.*\#
    | .*(~|\.(bak|orig|rej|tmp|save|crswap|kate-swp)|___jb_\w+|\.sync-conflict-.*|conflicted\ copy.*)""",
    re.X,
)


class BusyError(Exception):
    """Somebody is changing it. A later look takes it up."""


@dataclass(frozen=True)
class Listing:
    """A file, or the files of a folder, as they were at one moment."""

    path: Path
    entries: dict[str, os.stat_result]  # by path inside the folder; '' is the file itself, or a link in its place

    @property
    def stamp(self) -> str:
        marks = [(name, each.st_ino, each.st_size, each.st_ctime_ns) for name, each in sorted(self.entries.items())]
        return hashlib.sha256(repr(marks).encode()).hexdigest()[:16]

    @property
    def age(self) -> float:
        """The seconds since the last change."""
        return time.time() - max((each.st_ctime for each in self.entries.values()), default=0)

    @property
    def lasting_stamp(self) -> str:
        """Empty if a further change could go unnoticed."""
        return "" if abs(self.age) < _CLOCK_TICK_SECONDS else self.stamp

    @property
    def files(self) -> list[str]:
        return [name for name, each in self.entries.items() if stat.S_ISREG(each.st_mode)]

    def require_unchanged(self) -> None:
        if listing(self.path).stamp != self.stamp:
            raise BusyError
        if self.age < _LONGEST_SAVE_SECONDS and any(_is_being_written(self.path / name) for name in self.files):
            raise BusyError

    async def settle(self, seconds: float) -> None:
        """Wait until the last change is that old."""
        await asyncio.sleep(min(seconds, seconds - self.age))
        await asyncio.to_thread(self.require_unchanged)


@lru_cache(maxsize=8192)
def is_litter(path: str) -> bool:
    return any(_LITTER.fullmatch(part) for part in path.split("/"))


def listing(path: Path) -> Listing:
    """Links are listed, and not followed. What a link to a file leads to is listed beside it."""
    entries: dict[str, os.stat_result] = {}
    try:
        own = path.lstat()
        if stat.S_ISDIR(own.st_mode):
            _add_entries(entries, str(path), "")
        else:
            entries[""] = own
            if stat.S_ISLNK(own.st_mode) and path.is_file():
                entries["."] = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    return Listing(path, entries)


def _add_entries(entries: dict[str, os.stat_result], folder: str, prefix: str) -> None:
    with os.scandir(folder) as found:
        for entry in found:
            if is_litter(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                _add_entries(entries, entry.path, f"{prefix}{entry.name}/")
            else:
                entries[prefix + entry.name] = entry.stat(follow_symlinks=False)
            if len(entries) > format.MAX_FILES + 1:
                raise LimitError(f"A skill may have {format.MAX_FILES:,} files.")


def changed_at(status: os.stat_result) -> datetime:
    """The time of a change of status cannot be set back, and moving or linking a file in changes it too."""
    return datetime.fromtimestamp(status.st_ctime, UTC)


def moved_at(*folders: Path) -> list[datetime]:
    """When each of these folders was moved or linked into its place, if that was the last thing to happen to it."""
    found = [folder.lstat() for folder in folders]
    return [changed_at(each) for each in found if stat.S_ISLNK(each.st_mode) or each.st_ctime_ns != each.st_mtime_ns]


def _is_being_written(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Elsewhere there is no telling."""
    if sys.platform != "linux":
        return False
    with path.open("rb") as file:
        try:
            # A writer that comes during the lease sends a signal, and the default one would end the worker.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def replace(path: Path, content: bytes, was: os.stat_result | None) -> None:
    """Put a file in place in one step, unless it is no longer as it `was`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    staged = path.with_name(_STAGED)  # one name, so that crashes leave no pile of copies
    staged.unlink(missing_ok=True)
    mode = 0o700 if content.startswith(b"#!") else 0o600
    try:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _require_as_it_was(path, was)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def remove(path: Path, was: os.stat_result) -> None:
    _require_as_it_was(path, was)
    path.unlink()


def discard_staged(folder: Path) -> None:
    (folder / _STAGED).unlink(missing_ok=True)


def _require_as_it_was(path: Path, was: os.stat_result | None) -> None:
    try:
        now = path.lstat()
    except FileNotFoundError:
        return
    if not was or (now.st_ino, now.st_size, now.st_ctime_ns) != (was.st_ino, was.st_size, was.st_ctime_ns):
        raise BusyError

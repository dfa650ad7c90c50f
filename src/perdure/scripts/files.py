"""The event `file:PATH`: a file has changed, or something in a folder has."""

import asyncio
import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from perdure.core.errors import LimitError
from perdure.core.markers import FILE_EVENT
from perdure.store import watched_files
from perdure.store.database import Query

MAX_WATCHED = 1000
MAX_ENTRIES = 20_000  # of a folder
_LONGEST_NAME = 400
_UNSEEN_SINCE = "unseen since "  # and a time: the stamp of a file that its own host has yet to look at


@dataclass(frozen=True)
class Look:
    stamp: str  # empty if there is no such file
    changed_at: float = 0


def look_at(path: str) -> Look:
    """A folder's own entries count, and not what lies deeper."""
    try:
        states = {"": os.stat(path)}
        if os.path.isdir(path):
            with os.scandir(path) as entries:
                for entry in islice(entries, MAX_ENTRIES):
                    with suppress(OSError):
                        states[entry.name] = entry.stat(follow_symlinks=False)
    except (OSError, ValueError):
        return Look("")
    marks = sorted((name, state.st_ino, state.st_size, state.st_mtime_ns) for name, state in states.items())
    return Look(hashlib.sha256(ascii(marks).encode()).hexdigest(), max(state.st_ctime for state in states.values()))


def has_changed(stamp: str, look: Look) -> bool:
    if stamp.startswith(_UNSEEN_SINCE):
        return look.changed_at > float(stamp.removeprefix(_UNSEEN_SINCE))
    return look.stamp != stamp


def absolute(event: str, directory: str) -> str:
    """An event's name, with a file's path counted from `directory`."""
    if not event.startswith(FILE_EVENT):
        return event
    path = os.path.expanduser(event.removeprefix(FILE_EVENT).strip())
    return FILE_EVENT + os.path.normpath(os.path.join(directory, path))


async def watch(db: Query, owner: str, host: str, event: str, *, is_this_host: bool = True) -> None:
    """From now on, if the event is a file's. Only the workers on `host` look at it."""
    if not event.startswith(FILE_EVENT):
        return
    if len(event) > _LONGEST_NAME:
        raise LimitError(f"A watched path may have {_LONGEST_NAME - len(FILE_EVENT)} characters.")
    if await watched_files.count(db, owner) >= MAX_WATCHED:
        raise LimitError(f"{MAX_WATCHED:,} files and folders are watched already.")
    path = event.removeprefix(FILE_EVENT)
    stamp = f"{_UNSEEN_SINCE}{time.time()}"
    if is_this_host:
        stamp = (await asyncio.to_thread(look_at, path)).stamp
    await watched_files.add(db, owner, path, host, stamp)

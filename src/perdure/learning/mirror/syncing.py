"""When the mirror is brought up to date, and by which worker."""

import asyncio
import fcntl
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from perdure.core import settings
from perdure.core.errors import PerdureError, UnavailableError, UsageError
from perdure.core.home import Home
from perdure.core.ids import DEFAULT_OWNER
from perdure.core.mirror_state import MirrorState, Seen
from perdure.core.skills import format
from perdure.core.text import storable
from perdure.learning.mirror import disk, memory_files, memory_format, notices, skill_folders
from perdure.learning.mirror.disk import BusyError, Listing
from perdure.learning.mirror.memory_files import MemorySync
from perdure.learning.mirror.skill_folders import SkillSync
from perdure.runtime.process import Runtime
from perdure.store import events, mirror

log = logging.getLogger(__name__)

_GLANCE_SECONDS = 2  # at the two memory files and the skills' parent folder
_WALK_SECONDS = 60  # over every skill's files
_REST_SECONDS = 1  # between passes, so that an import does not rewrite a file for each fact
_LOCK_SECONDS = 15
_ATTEMPTS = 3

Stamps = dict[str, str]


class Mirror:
    """One for each worker. Those of a home take turns, by a lock file."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._home = runtime.home
        self._looking = asyncio.Lock()
        self._looked_at = 0.0
        self._is_on = False  # until the settings have been read
        self._is_behind = True  # whether the database may hold something that the files lack

    async def follow(self) -> None:
        """Runs for as long as the worker does."""
        glimpse: object = None
        walk_at = 0.0
        is_changed = False
        subscribe = self._runtime.notifications.subscribe
        with subscribe(mirror.TOPIC) as changes, subscribe(events.END_TOPIC) as endings:
            while True:
                # After a turn, so that an edit of the agent's is held before one of the user's can cover it.
                has_ended = await endings.wait(0)
                before = glimpse
                glimpse = _glance(self._home)
                self._is_behind |= is_changed
                if self._is_behind or has_ended or glimpse != before or time.monotonic() >= walk_at:
                    walk_at = time.monotonic() + _WALK_SECONDS
                    await self.catch_up()
                    await asyncio.sleep(_REST_SECONDS)
                is_changed = await changes.wait(_GLANCE_SECONDS)

    async def catch_up(self) -> None:
        """Take in the edits made so far. Callers that arrive during one look share the next."""
        asked_at = time.monotonic()
        async with self._looking:
            if self._looked_at > asked_at:
                return
            started_at = time.monotonic()
            await self._look()
            self._looked_at = started_at

    @asynccontextmanager
    async def forgetting(self) -> AsyncIterator[None]:
        """Facts that are erased inside this block are in none of the mirror's files after it."""
        await self.catch_up()
        db = self._runtime.db
        async with self._state() as state:
            before = await mirror.facts(db, DEFAULT_OWNER)
            yield
            left = {fact.id for fact in await mirror.facts(db, DEFAULT_OWNER)}
            if self._is_on:
                await self._sync_memory(state)
            try:
                erased = [fact for fact in before if fact.id not in left]
                await asyncio.to_thread(memory_files.scrub, self._home, erased)
            except OSError as error:
                raise PerdureError(
                    f"It is erased from the database, but {error.filename} may still hold it: {error.strerror}."
                ) from error

    async def _look(self) -> None:
        """A fault here fails no turn and no request."""
        try:
            with suppress(UsageError):  # settings that cannot be read leave things as they were
                self._is_on = settings.load(self._home).learning.mirror
            if self._is_on and (self._is_behind or await asyncio.to_thread(_is_edited, self._home)):
                async with self._state() as state:
                    self._is_behind = False
                    await self._sync_memory(state)
                    await self._sync_skills(state)
        except Exception as error:
            self._is_behind = True
            log.warning("The mirror will try again: %s", error, exc_info=not isinstance(error, PerdureError | OSError))

    async def _sync_memory(self, state: MirrorState) -> None:
        async def sync(file: memory_format.MemoryFile, listing: Listing) -> Seen:
            known = await mirror.facts(self._runtime.db, DEFAULT_OWNER)
            return await MemorySync(self._runtime, file, listing).run(state.seen.get(file.path, Seen()), known)

        for file in memory_format.FILES:
            await self._sync_one(state, file.path, "", partial(sync, file))

    async def _sync_skills(self, state: MirrorState) -> None:
        async def sync(name: str, is_second: bool, listing: Listing) -> Seen:
            if not name or is_second:
                raise UsageError("Give the folder a name that no other skill has, of letters, digits and hyphens.")
            return await SkillSync(self._runtime, name, listing).run()

        heads = {head.name: head for head in await mirror.skills(self._runtime.db, DEFAULT_OWNER)}
        stamps = await asyncio.to_thread(_skill_stamps, self._home)
        paths: dict[str, str] = {}
        for path in sorted(stamps, key=lambda path: (Path(path).name != _name_of(path), path)):
            paths.setdefault(_name_of(path), path)
        for head in heads.values():
            if head.is_usable:
                paths.setdefault(head.name, f"skills/{head.name}")

        wanted = {*stamps, *paths.values()}
        for path in [*state.seen]:
            if path.startswith("skills/") and path not in wanted:
                del state.seen[path]
        for path in sorted(wanted):
            name = _name_of(path)
            revision = skill_folders.revision_of(heads.get(name))
            seen = state.seen.get(path)
            if not seen or (seen.stamp, seen.revision) != (stamps.get(path), revision):
                await self._sync_one(state, path, revision, partial(sync, name, paths[name] != path))

    async def _sync_one(
        self, state: MirrorState, path: str, revision: str, sync: Callable[[Listing], Awaitable[Seen]]
    ) -> None:
        """A file or a folder that cannot be read or written is left as it is, and holds up no other."""
        for _ in range(_ATTEMPTS):
            stamp = ""
            try:
                listing = await asyncio.to_thread(disk.listing, self._home.path / path)
                stamp = listing.stamp
                state.seen[path] = await sync(listing)
                return
            except (BusyError, FileNotFoundError):
                continue
            except UsageError as error:
                await self._note_problem(state, path, Seen(stamp=stamp, revision=revision, problem=str(error)))
                return
            except OSError as error:  # with no stamp, the next pass tries again
                await self._note_problem(state, path, Seen(problem=f"{error.strerror}."))
                return
        self._is_behind = True

    async def _note_problem(self, state: MirrorState, path: str, seen: Seen) -> None:
        seen.problem = self._runtime.secrets.redact(storable(seen.problem))
        if seen.problem != state.seen.get(path, Seen()).problem:
            async with self._runtime.db.transaction() as tx:
                await notices.log(tx, notices.NOT_READ, path, seen.problem)
        if path.startswith("memory/"):  # its stamp must stand only for a file that has been taken in
            seen.stamp = ""
        state.seen[path] = seen

    @asynccontextmanager
    async def _state(self) -> AsyncIterator[MirrorState]:
        with (self._home.run / "mirror.lock").open("a") as lock:
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _try_lock(lock.fileno()):
                if time.monotonic() > deadline:
                    raise UnavailableError("The files in the home's memory and skills are still being written.")
                await asyncio.sleep(0.02)
            state = MirrorState.load(self._home)
            before = state.model_dump_json()
            try:
                yield state
            finally:
                if state.model_dump_json() != before:
                    await asyncio.to_thread(state.save, self._home)


async def catch_up(runtime: Runtime, owner: str) -> None:
    """Call before reading or changing an owner's memory or skills on their behalf."""
    if owner == DEFAULT_OWNER:
        await asyncio.shield(runtime.shared(Mirror).catch_up())


@asynccontextmanager
async def forgetting(runtime: Runtime, owner: str) -> AsyncIterator[None]:
    """Goes round the transaction that erases facts."""
    if owner != DEFAULT_OWNER:
        yield
        return
    async with runtime.shared(Mirror).forgetting():
        yield


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _name_of(path: str) -> str:
    return format.slug(Path(path).name)


def _glance(home: Home) -> list[tuple[int, int]]:
    marks = []
    for path in (*(file.path for file in memory_format.FILES), "skills"):
        with suppress(OSError):
            status = (home.path / path).stat()
            marks.append((status.st_size, status.st_ctime_ns))
    return marks


def _is_edited(home: Home) -> bool:
    stamps = {file.path: _stamp(home.path / file.path) for file in memory_format.FILES} | _skill_stamps(home)
    return stamps != {path: seen.stamp for path, seen in MirrorState.load(home).seen.items()}


def _skill_stamps(home: Home) -> Stamps:
    try:
        with os.scandir(home.path / "skills") as entries:
            names = [entry.name for entry in entries if entry.is_dir() or entry.is_symlink()]
    except OSError:
        return {}
    folder = home.path / "skills"
    visible = (name for name in names if not name.startswith(".") and not disk.is_litter(name))
    return {f"skills/{name}": _stamp(folder / name) for name in visible if storable(name) == name}


def _stamp(path: Path) -> str:
    try:
        return disk.listing(path).stamp
    except (UsageError, OSError):
        return "unreadable"

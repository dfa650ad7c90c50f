"""Skills in .agents/skills. The folder stays the original, and the library follows it."""

import asyncio
import hashlib
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.ids import DEFAULT_OWNER
from perdure.core.skills import sources
from perdure.learning.changes import Author
from perdure.learning.skills import bundled, library
from perdure.store import changes, skills
from perdure.store.database import Database, Transaction

FOLDER = ".agents/skills"
_BY_AGENT = "Its files changed while the agent was at work, so the agent may have written them."


def places(owner: str, directory: str, environment: Mapping[str, str], with_bundled: bool = False) -> list[str]:
    """Where skills come from, the winner of a name first. The last two are the default owner's alone."""
    project = [Path(directory), *Path(directory).parents] if os.path.isabs(directory) else []
    # A workspace inside the home, such as a guest's, does not belong to a repository around the home.
    if (own := Home.find().path) in project[1:]:
        project = project[: project.index(own)]
    top = next((at for at, folder in enumerate(project) if os.path.exists(folder / ".git")), 0)
    found = [str(folder / FOLDER) for folder in project[: top + 1]]
    found += library.STORED
    if owner == DEFAULT_OWNER and (home := environment.get("HOME")):
        found.append(os.path.join(home, FOLDER))
    if owner == DEFAULT_OWNER and with_bundled:
        found.append(library.BUNDLED)
    return list(dict.fromkeys(found))


async def follow(db: Database, owner: str, where: list[str]) -> list[sources.Found]:
    """Bring the library up to date with the folders, and return the skills in them that cannot be read."""
    faults: list[sources.Found] = []
    if library.BUNDLED in where:
        await bundled.follow(db, owner)
    for place in where:
        if place in (*library.STORED, library.BUNDLED):
            continue
        stamps = await asyncio.to_thread(_stamps, Path(place)) if os.path.isdir(place) else {}
        known = {row.source: row for row in await skills.read_from(db, owner, place)}
        names = {}
        for main, (stamp, moments) in stamps.items():
            row = known.get(str(main.parent))
            if row and row.stamp == stamp:
                names[row.name] = main.parent
                continue
            found = await asyncio.to_thread(sources.read_one, main)
            if not found.skill or names.setdefault(found.skill.name, main.parent) != main.parent:
                faults.append(sources.Found(found.path, problem=found.problem or "Another folder has the same name."))
                continue
            async with db.transaction() as tx:
                await _take(tx, owner, place, found, stamp, moments)
        for row in known.values():
            if row.name not in names:
                await skills.change(db, row.id, state="inactive", stamp="")
    return faults


async def _take(
    tx: Transaction, owner: str, place: str, found: sources.Found, stamp: str, moments: list[datetime]
) -> None:
    assert found.skill
    await changes.lock(tx, owner)
    # Otherwise a file tool or a command would be a way round the evidence gate.
    by = Author(owner, "folder", held=_BY_AGENT if await skills.agent_was_writing(tx, moments) else "")
    await library.save(tx, by, found.skill, f"Read from {found.path}.", source=found.path, place=place)
    row = await library.find(tx, owner, found.skill.name, [place])
    await skills.change(tx, row.id, stamp=stamp, source=found.path)


def _stamps(place: Path) -> dict[Path, tuple[str, list[datetime]]]:
    stamps = {}
    for main in sources.main_files(place):
        try:
            states = {path: path.lstat() for path in (main, *sources.files_beside(main))}
            # The time of a change of status cannot be set back, and moving or linking a folder in changes it too.
            chain = [main.parent, *(above for above in main.parent.parents if above.is_symlink())]
            times = {each.st_ctime for each in (*states.values(), *(folder.lstat() for folder in chain))}
        except (UsageError, OSError):
            states = {}
            times = set()  # reading it will say what is wrong
        marks = [(str(path), each.st_size, each.st_ctime_ns) for path, each in states.items()]
        stamps[main] = hashlib.sha256(repr(marks).encode()).hexdigest(), [datetime.fromtimestamp(t, UTC) for t in times]
    return stamps

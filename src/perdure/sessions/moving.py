"""Has sessions, jobs, facts and shells follow a home that was moved, copied, or restored in another place."""

import logging
import os
import re
from contextlib import suppress

from perdure.core.home import Home, write_private
from perdure.core.text import decode
from perdure.runtime.process import Runtime
from perdure.store import moving

log = logging.getLogger(__name__)

_PROJECT_HEADING = re.compile(r"^(#+ +(?:notes )?in )(/.*)", re.I | re.M)


async def follow_home(runtime: Runtime) -> None:
    home = runtime.home
    if home.last_location() == str(home.path):
        return
    for old in await _earlier_places(runtime):
        log.info("The home has moved from %s, and what was inside it follows", old)
        async with runtime.db.transaction() as tx:
            await moving.move(tx, runtime.host, old, str(home.path))
        _move_shells(home, old)
        _move_memory_headings(home, old)
    home.note_location(str(home.path))


async def _earlier_places(runtime: Runtime) -> set[str]:
    """0.1.0 kept no record, so its home is known by a workspace that is gone from there and is here now."""
    home = runtime.home
    if recorded := home.last_location():
        return {recorded}
    return {
        place
        for place, owner in await moving.homes_of_workspaces(runtime.db, runtime.host)
        if not os.path.exists(f"{place}/workspaces/{owner}") and (home.path / "workspaces" / owner).is_dir()
    }


def _move_shells(home: Home, old: str) -> None:
    for saved in home.path.glob("sandboxes/*/shells/*/cwd"):
        if saved.resolve() != saved or not saved.is_file():  # a confined command can put anything there
            continue
        directory = os.fsdecode(saved.read_bytes()).removesuffix("\n")
        if (moved := _moved(home, old, directory)) != directory:
            write_private(saved, os.fsencode(f"{moved}\n"))


def _move_memory_headings(home: Home, old: str) -> None:
    """The mirror would take an old heading for the user's edit, and move its facts back to the old project."""
    for path in home.path.glob("memory/*.md"):
        with suppress(OSError):  # the mirror reports a file that it cannot read or write
            text = decode(path.read_bytes())
            moved = _PROJECT_HEADING.sub(lambda heading: heading[1] + _moved(home, old, heading[2]), text)
            if moved != text:
                write_private(path, moved)


def _moved(home: Home, old: str, path: str) -> str:
    if f"{path}/".startswith(f"{old}/"):
        return f"{home.path}{path.removeprefix(old)}"
    return path

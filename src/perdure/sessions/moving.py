"""Has sessions, jobs and shells follow a home that was moved, copied, or restored in another place."""

import logging
import os

from perdure.core.home import Home, write_private
from perdure.runtime.process import Runtime
from perdure.store import moving

log = logging.getLogger(__name__)


async def follow_home(runtime: Runtime) -> None:
    home = runtime.home
    if home.last_location() == str(home.path):
        return
    for old in await _earlier_places(runtime):
        log.info("The home has moved from %s, and what was inside it follows", old)
        async with runtime.db.transaction() as tx:
            await moving.move(tx, runtime.host, old, str(home.path))
        _move_shells(home, old)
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
        if f"{directory}/".startswith(f"{old}/"):
            write_private(saved, os.fsencode(f"{home.path}{directory.removeprefix(old)}\n"))

"""The skills that ship with Perdure. The package stays the original, and the library follows it."""

import asyncio
from functools import cache
from pathlib import Path

from perdure.core import settings
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.skills import sources
from perdure.core.skills.format import Skill
from perdure.learning.changes import Author
from perdure.learning.skills import library
from perdure.store import changes, skills
from perdure.store.database import Database, Transaction

FOLDER = Path(__file__).with_name("bundled_skills")


def is_on(home: Home) -> bool:
    """Settings that cannot be read do not keep the owner from their own skills."""
    try:
        return settings.load(home).learning.bundled_skills
    except UsageError:
        return False


@cache
def shipped() -> dict[str, Skill]:
    """By digest."""
    return {found.skill.digest: found.skill for found in sources.read(str(FOLDER)) if found.skill}


async def follow(db: Database, owner: str) -> None:
    """An upgrade is nothing learned, so it is not in the log of changes."""
    wanted = await asyncio.to_thread(shipped)
    if {row.stamp for row in await skills.read_from(db, owner, library.BUNDLED)} == wanted.keys():
        return
    async with db.transaction() as tx:
        await changes.lock(tx, owner)
        names = {skill.name for skill in wanted.values()}
        for row in await skills.read_from(tx, owner, library.BUNDLED):
            if row.name not in names:
                await skills.change(tx, row.id, state="inactive", stamp="")
        for digest, skill in wanted.items():
            await _update(tx, owner, skill, digest)


async def _update(tx: Transaction, owner: str, skill: Skill, digest: str) -> None:
    row = await skills.named(tx, owner, skill.name, [library.BUNDLED])
    if row and row.stamp == digest:
        return
    head = row or await skills.add(
        tx, owner=owner, name=skill.name, place=library.BUNDLED, origin="bundled", source="Perdure"
    )
    version = await library.write_version(tx, Author(owner, "bundled"), head, skill, "It ships with Perdure.")
    state = "archived" if head.state == "archived" else "active"
    await skills.change(tx, head.id, version=version, state=state, stamp=digest)

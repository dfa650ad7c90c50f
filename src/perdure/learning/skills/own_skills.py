"""What the owner does to skills, on their own word and past the gate."""

from dataclasses import replace

from perdure.core.errors import UsageError
from perdure.core.skills import format
from perdure.learning import curator
from perdure.learning.changes import Author
from perdure.learning.skills import library
from perdure.schemas.changes import Change
from perdure.schemas.skills import ChangedSkill, NewSkill, SkillVerb, WrittenSkill
from perdure.store import changes, skills
from perdure.store.database import Database
from perdure.store.skill_records import SkillRecord

_ACTIONS = {"pin": "skill pinned", "unpin": "skill unpinned", "archive": "skill archived", "restore": "skill restored"}
_REASON = "You asked for it."


async def write(db: Database, owner: str, new: NewSkill) -> WrittenSkill:
    skill = format.parse(new.text, new.name)
    if new.name and not new.source and format.slug(new.name) != skill.name:
        raise UsageError(f"The text names the skill {skill.name}, not {new.name}.")

    async with db.transaction() as tx:
        await changes.lock(tx, owner)
        files = new.files or {}
        places = [*library.STORED]
        if new.name:  # an edit of a bundled skill is a copy of it, files and all
            places.append(library.BUNDLED)
        if new.files is None and (old := await skills.named(tx, owner, skill.name, places)):
            files = await skills.files(tx, owner, old.files)
        skill = replace(skill, files=files)
        if new.source:
            change = await library.save(tx, Author(owner, "import"), skill, f"From {new.source}.", source=new.source)
        else:
            change = await library.save(tx, Author(owner, "user"), skill, "Written by you.")
        row = await library.find(tx, owner, skill.name)
    return WrittenSkill.of(row.public(), changed=bool(change))


async def apply(db: Database, found: SkillRecord, verb: SkillVerb, version: int) -> ChangedSkill:
    by = Author(found.owner, "user")
    async with db.transaction() as tx:
        await changes.lock(tx, found.owner)
        row = await skills.get(tx, found.id)
        change: changes.ChangeRecord | None
        if verb == "rollback":
            change = await library.roll_back(tx, by, row, version, _REASON)
        else:
            change = await library.set_state(tx, by, row, _ACTIONS[verb], _REASON)
        row = await skills.get(tx, found.id)
    return ChangedSkill.of(row.public(), change=change and change.public())


async def merge(db: Database, owner: str, name: str, into_name: str) -> Change:
    async with db.transaction() as tx:
        await changes.lock(tx, owner)
        row = await library.usable(tx, owner, name, library.STORED)
        into = await library.usable(tx, owner, into_name, library.STORED)
        change = await curator.merge(tx, Author(owner, "user"), [row], into, f"You merged it into {into.name}.")
    return change.public()

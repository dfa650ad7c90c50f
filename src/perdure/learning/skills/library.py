"""An owner's skills: finding one by name, saving versions and changing states."""

from collections.abc import Sequence
from dataclasses import replace

from perdure.core.errors import ConflictError, NotFoundError
from perdure.core.settings.section import suggest
from perdure.core.skills import format
from perdure.core.skills.format import Skill
from perdure.learning import changes, relevance
from perdure.learning.changes import Author, edit
from perdure.schemas.skills import SkillEvidence
from perdure.store import changes as log
from perdure.store import skills
from perdure.store.changes import ChangeRecord, Columns
from perdure.store.database import Query, Transaction
from perdure.store.skill_records import SkillContent, SkillHead, SkillRecord, VersionRecord

STORED = ("",)  # the place of the skills that are not read from a folder
BUNDLED = "bundled"  # the place of those that ship with Perdure
USABLE = ("active", "stale")
_MOST_TRIGGERS = 100
_STATE_CHANGES: dict[str, Columns] = {
    "skill pinned": {"pinned": True},
    "skill unpinned": {"pinned": False},
    "skill archived": {"state": "archived"},
    "skill restored": {"state": "active", "successor": None},
    "skill marked stale": {"state": "stale"},
}


async def find(db: Query, owner: str, name: str, places: Sequence[str] = STORED) -> SkillRecord:
    row = await skills.named(db, owner, format.slug(name), places)
    if not row:
        known = [each.name for each in await skills.every(db, owner, places) if each.state in USABLE]
        raise NotFoundError(f"No skill {name!r}; {suggest(name, known)[:500] if known else 'there are none yet.'}")
    return row


async def usable(db: Query, owner: str, name: str, places: Sequence[str]) -> SkillRecord:
    """The skill of that name, or the one that it was merged into."""
    row = await find(db, owner, name, places)
    seen = set()
    while row.state == "merged" and row.successor and row.id not in seen:
        seen.add(row.id)
        row = await skills.get(db, row.successor)
    if row.state not in USABLE:
        raise NotFoundError(f"The skill {row.name} is {row.state}.")
    return row


def text_of(version: SkillContent, name: str) -> Skill:
    """One version of a skill, without its files."""
    return Skill(name, version.description, version.body, version.front)


async def with_files(db: Query, version: SkillContent, name: str) -> Skill:
    return replace(text_of(version, name), files=await skills.files(db, version.owner, version.files))


async def whole(db: Query, row: SkillRecord) -> Skill:
    return await with_files(db, row, row.name)


async def write_version(
    tx: Transaction, by: Author, head: SkillHead, skill: Skill, reason: str, evidence: Sequence[SkillEvidence] = ()
) -> int:
    phrases = await relevance.index(tx, skill.name, skill.description, *skill.triggers[-_MOST_TRIGGERS:])
    return await skills.add_version(
        tx,
        head,
        skill.files,
        phrases,
        evidence,
        description=skill.description,
        body=skill.body,
        front=skill.front,
        digest=skill.digest,
        previous=None if head.state == "inactive" else head.version,
        author=by.name,
        reason=reason,
    )


async def save(
    tx: Transaction,
    by: Author,
    skill: Skill,
    reason: str,
    evidence: Sequence[SkillEvidence] = (),
    *,
    origin: str = "",
    source: str = "",
    place: str = "",
) -> ChangeRecord | None:
    """Store a skill as the next version of its name. Returns the change, or None if it is there already."""
    await log.lock(tx, by.owner)
    skill = format.checked(replace(format.parse(format.render(skill)), files=skill.files))
    row = await skills.named(tx, by.owner, skill.name, [place])
    if row and row.digest == skill.digest and row.state != "inactive":
        return None
    if row and by.held:
        same = {each.version for each in await skills.versions(tx, row.id) if each.digest == skill.digest}
        for waiting in await changes.waiting_for(tx, by.owner, "skills", row.id):
            if waiting.edits[0].after.get("version") in same:
                return waiting
    made = {"origin": origin or by.origin, "source": source}
    head = row or await skills.add(tx, owner=by.owner, name=skill.name, place=place, **made)
    version = await write_version(tx, by, head, skill, reason, evidence)
    await skills.touch(tx, head.id)

    after = {"version": version, "state": "active"}
    is_new = head.state == "inactive"
    # A skill that its owner has edited or replaced is no longer the curator's to tidy.
    if is_new or source or (head.origin == "agent" and by.name == "user"):
        after |= made
    action = "skill added" if is_new else "skill changed"
    return await changes.make(tx, by, action, skill.name, reason, edit(head, **after))


async def set_state(tx: Transaction, by: Author, row: SkillRecord, action: str, reason: str) -> ChangeRecord | None:
    change = edit(row, **_STATE_CHANGES[action])
    if change.before == change.after:
        return None
    if by.name == "user":
        await skills.touch(tx, row.id)
    return await changes.make(tx, by, action, row.name, reason, change)


async def version_of(db: Query, row: SkillRecord, version: int) -> VersionRecord:
    found = {each.version: each for each in await skills.versions(db, row.id)}
    if version not in found:
        raise NotFoundError(f"{row.name} has no version {version}. Its versions are 1 to {max(found)}.")
    return found[version]


async def roll_back(tx: Transaction, by: Author, row: SkillRecord, version: int | None, reason: str) -> ChangeRecord:
    require_stored(row)
    if not (version := version or row.previous):
        raise ConflictError(f"{row.name} has no earlier version. `perdure skills archive` puts it away.")
    await version_of(tx, row, version)
    return await changes.make(tx, by, "skill rolled back", row.name, reason, edit(row, version=version))


async def is_pinned_by_user(db: Query, row: SkillRecord) -> bool:
    """The curator's own pin only keeps a skill from ageing."""
    if not row.pinned:
        return False
    pins = [each for each in await log.about(db, row.owner, "skills", row.id) if each.action == "skill pinned"]
    return not pins or pins[-1].author != "curator"


async def was_restored_by_user(db: Query, row: SkillRecord) -> bool:
    """Whether the user went back to the version in use, or refused a rollback from it. No trial overrules that."""
    for change in await log.about(db, row.owner, "skills", row.id):
        own = next(each for each in change.edits if each.id == row.id)
        if "version" not in own.after:
            continue
        is_rollback = change.action == "skill rolled back"
        if is_rollback and change.author == "user" and change.state == "applied":
            chosen = own.after
        elif change.state == "undone" or (is_rollback and change.state == "rejected"):
            chosen = own.before
        else:
            continue
        if chosen["version"] == row.version and chosen.get("state") != "inactive":
            return True
    return False


def require_stored(row: SkillRecord) -> None:
    if row.place == BUNDLED:
        raise ConflictError(f"{row.name} ships with Perdure. `perdure skills edit {row.name}` makes your own copy.")
    if row.place:
        raise ConflictError(f"{row.name} is read in place. Change it in {row.source}.")

"""Installing skills from folders, archives, git and hubs."""

import asyncio

from perdure.core.errors import ConflictError, NotFoundError, UsageError
from perdure.core.skills import format, sources
from perdure.learning import wording
from perdure.learning.changes import Author
from perdure.learning.skills import library
from perdure.runtime.process import Runtime
from perdure.schemas.skills import Hub, HubSkill, Installation, InstallationReport, SkillPreview, SkippedSkill
from perdure.store import changes, skills
from perdure.store.database import Database, Query
from perdure.store.skill_records import SkillRecord

_MOST_HITS = 50


async def install(db: Database, owner: str, wanted: Installation) -> InstallationReport:
    previews = []
    skipped = []
    paths_by_name: dict[str, str] = {}
    for found in await _read_source(db, owner, wanted):
        try:
            if not found.skill:
                raise UsageError(found.problem)
            first_path = paths_by_name.setdefault(found.skill.name, found.path)
            if first_path != found.path:
                raise ConflictError(f"It has the same name as {first_path}.")
            previews.append(await _install_one(db, owner, wanted, found.path, found.skill))
        except UsageError as error:
            skipped.append(SkippedSkill(path=found.path, reason=str(error)))
    return InstallationReport(installed=[preview.name for preview in previews], skipped=skipped, preview=previews)


async def _read_source(db: Query, owner: str, wanted: Installation) -> list[sources.Found]:
    """Only the skills that are named, if any are."""
    source = wanted.source
    names = {format.slug(name) for name in wanted.only}
    hub_name, _, skill_name = source.partition("/")
    hubs = {hub.name: hub.url for hub in await skills.hubs(db, owner)}
    if hub_name in hubs:
        source = hubs[hub_name]
        if skill_name:
            names.add(format.slug(skill_name))
    elif not source.startswith("/") and not sources.is_git(source):
        raise NotFoundError(f"{source} is no folder, archive, git address or HUB/SKILL.")

    found = await asyncio.to_thread(sources.read, source)
    if missing := names - {each.skill.name for each in found if each.skill}:
        raise NotFoundError(f"{wanted.source} has no skill named {', '.join(sorted(missing))}.")
    if not found:
        raise NotFoundError(f"There is no {format.MAIN_FILE} in {wanted.source}.")
    if names:
        return [each for each in found if each.skill and each.skill.name in names]
    return found


async def _install_one(db: Database, owner: str, wanted: Installation, path: str, skill: format.Skill) -> SkillPreview:
    if wanted.digests is not None and skill.digest not in wanted.digests:
        raise ConflictError("It was not in the preview, or has changed since.")
    async with db.transaction() as tx:
        await changes.lock(tx, owner)
        replaces = None
        old = await skills.named(tx, owner, skill.name, library.STORED)
        if old and old.state != "inactive":
            _require_replaceable(old, skill, wanted)
            replaces = old.version
        if not wanted.dry_run:
            by = Author(owner, "import" if wanted.origin == "import" else "install")
            await library.save(tx, by, skill, f"From {path}.", origin=wanted.origin, source=path)
    return SkillPreview(
        name=skill.name,
        description=skill.description,
        digest=skill.digest,
        path=path,
        files=sorted(skill.files),
        bytes=len(skill.body.encode()) + sum(map(len, skill.files.values())),
        replaces=replaces,
    )


def _require_replaceable(old: SkillRecord, skill: format.Skill, wanted: Installation) -> None:
    if old.digest == skill.digest:
        raise ConflictError("It is installed already.")
    is_update = old.author in ("install", "import") and old.origin == wanted.origin
    if not is_update and not wanted.replace:
        raise ConflictError(f"You have another skill named {skill.name}. --replace makes this its next version.")


async def search_hubs(db: Query, owner: str, query: str) -> list[HubSkill]:
    hits = []
    for hub in await skills.hubs(db, owner):
        for found in await asyncio.to_thread(sources.read, hub.url):
            skill = found.skill
            if skill and (score := wording.share(query, f"{skill.name} {skill.description}")):
                hits.append(HubSkill(name=f"{hub.name}/{skill.name}", description=skill.description, score=score))
    return sorted(hits, key=lambda hit: -hit.score)[:_MOST_HITS]


async def add_hub(runtime: Runtime, owner: str, name: str, url: str) -> Hub:
    if format.slug(name) != name or not sources.is_git(url) or runtime.secrets.occur_in(url):
        raise UsageError(
            "A hub has a name of lower-case letters, digits and hyphens, and a git address with no password."
        )
    await skills.set_hub(runtime.db, owner, name, url)
    return Hub(name=name, url=url)

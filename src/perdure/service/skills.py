"""Reading, writing, installing and exporting skills."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends

from perdure.core.errors import NotFoundError
from perdure.learning.skills import bundled, in_place, installing, library, matching, own_skills, versions
from perdure.schemas.skills import (
    ChangedSkill,
    Hub,
    HubAddress,
    HubSkill,
    Installation,
    InstallationReport,
    InvalidSkill,
    NewSkill,
    RemovedHub,
    Skill,
    SkillDetail,
    SkillDiff,
    SkillVerb,
    SkillVersion,
    WrittenSkill,
)
from perdure.service.parameters import Caller, take_in_edits
from perdure.service.routing import new_router
from perdure.store import skills
from perdure.store.skill_records import SkillRecord

router = new_router("skills")
router.dependencies.append(Depends(take_in_edits))


_MOST_MATCHES = 20


@dataclass(frozen=True)
class _Folders:
    places: list[str]
    invalid: list[InvalidSkill]


async def _read_folders(caller: Caller, directory: str = "", home: str = "") -> _Folders:
    """The .agents/skills of `directory` and `home` are read too."""
    places = in_place.places(caller.owner, directory, {"HOME": home}, bundled.is_on(caller.runtime.home))
    faults = await in_place.follow(caller.db, caller.owner, places)
    return _Folders(places, [InvalidSkill(name=fault.path, description=fault.problem) for fault in faults])


Folders = Annotated[_Folders, Depends(_read_folders)]


async def _find_skill(caller: Caller, name: str, folders: Folders) -> SkillRecord:
    return await library.find(caller.db, caller.owner, name, folders.places)


NamedSkill = Annotated[SkillRecord, Depends(_find_skill)]


@router.get("/skills")
async def list_skills(
    caller: Caller, folders: Folders, query: str = "", every_state: bool = False, with_bundled: bool = False
) -> list[Skill | InvalidSkill]:
    """Skills by name, or by relevance to `query`. One in .agents/skills that cannot be read is listed as invalid.

    `with_bundled` adds those that ship with Perdure.
    """
    places = [place for place in folders.places if with_bundled or place != library.BUNDLED]
    if query:
        matches = await matching.search(caller.runtime, caller.owner, query, places, _MOST_MATCHES)
        return [skill.public() for skill in matches]
    found = await skills.every(caller.db, caller.owner, places)
    listed = [skill.public() for skill in found if every_state or skill.state != "inactive"]
    return [*listed, *folders.invalid]


@router.post("/skills")
async def write_skill(caller: Caller, body: NewSkill) -> WrittenSkill:
    """Add a skill, or a new version of one, on the owner's word. The same text again changes nothing."""
    return await own_skills.write(caller.db, caller.owner, body)


@router.post("/skills/install")
async def install(caller: Caller, body: Installation) -> InstallationReport:
    """Install every skill at a source."""
    return await installing.install(caller.db, caller.owner, body)


@router.get("/skills/{name}")
async def show_skill(
    caller: Caller, skill: NamedSkill, version: int | None = None, contents: bool = False
) -> SkillDetail:
    """A skill with its SKILL.md. With `contents`, also its files."""
    return await versions.detail(caller.db, skill, version, contents)


@router.get("/skills/{name}/history")
async def history(caller: Caller, skill: NamedSkill) -> list[SkillVersion]:
    """A skill's versions, and how each has fared."""
    return await versions.history(caller.db, skill)


@router.get("/skills/{name}/diff")
async def diff(caller: Caller, skill: NamedSkill, old: int | None = None, new: int | None = None) -> SkillDiff:
    """The difference between two versions; by default, between the current one and the one before it."""
    return await versions.difference(caller.db, skill, old, new)


@router.post("/skills/{name}/{verb}")
async def change_skill(caller: Caller, skill: NamedSkill, verb: SkillVerb, version: int = 0) -> ChangedSkill:
    """Pin, unpin, archive, restore or roll back a skill. `version` is the one to roll back to."""
    return await own_skills.apply(caller.db, skill, verb, version)


@router.get("/skill-hubs")
async def list_hubs(caller: Caller) -> list[Hub]:
    """The git repositories that skills can be installed from by name."""
    return await skills.hubs(caller.db, caller.owner)


@router.get("/skill-hubs/search")
async def search_hubs(caller: Caller, query: str) -> list[HubSkill]:
    """Skills in the owner's hubs that share words with `query`, best first."""
    return await installing.search_hubs(caller.db, caller.owner, query)


@router.put("/skill-hubs/{name}")
async def add_hub(caller: Caller, name: str, body: HubAddress) -> Hub:
    """Add a hub, or change its address."""
    return await installing.add_hub(caller.runtime, caller.owner, name, body.url)


@router.delete("/skill-hubs/{name}")
async def remove_hub(caller: Caller, name: str) -> RemovedHub:
    """Remove a hub. The skills that came from it stay."""
    if not await skills.remove_hub(caller.db, caller.owner, name):
        raise NotFoundError(f"No hub {name!r}. `perdure skills hub list` shows them.")
    return RemovedHub(removed=name)

"""Learned: the changes, the facts with their evidence, and the skills with their versions."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from perdure.dashboard.plots import Bar, Plot
from perdure.dashboard.rendering import page
from perdure.dashboard.site import Done, Owner
from perdure.schemas.changes import ChangeVerb
from perdure.schemas.skills import SkillVerb, SkillVersion

router = APIRouter(prefix="/learned")

_ROWS_A_PAGE = 100


class Text(BaseModel):
    text: str


class SkillAction(BaseModel):
    verb: SkillVerb
    version: int = 0


@router.get("")
async def changes(client: Owner, limit: int = 50) -> Response:
    latest = await client.learned.list(limit=limit)
    return page(
        "changes",
        held=await client.learned.list(state="pending", limit=_ROWS_A_PAGE),
        changes=[change for change in latest if change.state != "pending"],
        more=min(4 * limit, 1000) if len(latest) == limit < 1000 else 0,
    )


@router.get("/changes/{change}")
async def change(client: Owner, change: int) -> Response:
    return page("change", change=await client.learned.get(change))


@router.post("/changes/{change}/{verb}")
async def decide(client: Owner, change: int, verb: ChangeVerb) -> Done:
    return Done(note=f"{(await client.learned.decide(change, verb)).state.capitalize()}.")


@router.get("/facts")
async def facts(client: Owner, offset: int = 0) -> Response:
    latest_first = (await client.memory.list())[::-1]
    return page("facts", facts=latest_first[offset : offset + _ROWS_A_PAGE + 1], offset=offset, size=_ROWS_A_PAGE)


@router.post("/facts")
async def add_fact(client: Owner, new: Text) -> Done:
    added = await client.memory.add(new.text)
    return Done(note="Added." if added.result == "added" else "That was known already.")


@router.get("/facts/{fact}")
async def fact(client: Owner, fact: int) -> Response:
    return page("fact", fact=await client.memory.get(fact))


@router.post("/facts/{fact}")
async def edit_fact(client: Owner, fact: int, new: Text) -> Done:
    return Done(note="Saved.", go=f"/learned/facts/{(await client.memory.edit(fact, new.text)).id}")


@router.post("/facts/{fact}/forget")
async def forget(client: Owner, fact: int) -> Done:
    await client.memory.forget(fact)
    return Done(note="Forgotten.", go="/learned/facts")


@router.get("/skills")
async def skills(client: Owner, offset: int = 0) -> Response:
    found = await client.skills.list(every_state=True, with_bundled=True)
    own_first = sorted(found, key=lambda skill: skill.origin == "bundled")
    return page("skills", skills=own_first[offset : offset + _ROWS_A_PAGE + 1], offset=offset, size=_ROWS_A_PAGE)


@router.get("/skills/{name}")
async def skill(client: Owner, name: str) -> Response:
    versions = sorted(await client.skills.history(name), key=lambda each: each.version)
    plot = None
    if any(version.judged for version in versions):
        plot = Plot.of_shares("Success by version", [_bar(version) for version in versions])
    return page("skill", skill=await client.skills.get(name), versions=versions[::-1], plot=plot)


def _bar(version: SkillVersion) -> Bar:
    described = f"Version {version.version}: {version.successes} of {version.judged} judged uses succeeded"
    return Bar(f"v{version.version}", version.success_rate or 0, described)


@router.get("/skills/{name}/diff/{version}")
async def skill_diff(client: Owner, name: str, version: int) -> Response:
    return page("skill_diff", diff=await client.skills.diff(name, new=version))


@router.post("/skills/{name}")
async def edit_skill(client: Owner, name: str, new: Text) -> Done:
    written = await client.skills.write(new.text, name=name)
    return Done(note=f"Saved as version {written.version}." if written.changed else "Nothing has changed.")


@router.post("/skills/{name}/change")
async def change_skill(client: Owner, name: str, action: SkillAction) -> Done:
    await client.skills.change(name, action.verb, version=action.version)
    return Done(note="Done.")

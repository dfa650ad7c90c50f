"""Reading, writing, installing and exporting skills."""

import asyncio
import base64
import difflib
from dataclasses import replace
from typing import Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from perdure.core.errors import ConflictError, NotFoundError, UsageError
from perdure.core.secrets import redact
from perdure.learning import changes, wording
from perdure.learning.changes import Author
from perdure.learning.skills import format, in_place, library, sources
from perdure.service.routing import Caller, route
from perdure.store import changes as log
from perdure.store import skills
from perdure.store.database import Row


class NewSkill(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(description="The whole of SKILL.md.")
    name: str = Field("", max_length=200, description="The skill that is being edited, or a name if the text has none.")
    files: dict[str, Base64Bytes] | None = Field(None, description="Left out, an existing skill keeps its files.")
    source: str = Field("", max_length=4096, description="Given by importers.")


class Installation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: str = Field(min_length=1, max_length=4096, description="An absolute path, a git address or HUB/SKILL.")
    origin: Literal["installed", "import"] = "installed"
    only: list[str] = Field([], description="Names; empty for every skill at the source.")
    digests: list[str] | None = Field(None, description="From a preview: install nothing but what it showed.")
    replace: bool = Field(False, description="Also replace skills that the owner or the agent wrote.")
    dry_run: bool = False


class Hub(BaseModel):
    url: str = Field(max_length=2000)


async def places_for(caller: Caller) -> list[str]:
    """Any of these routes takes `directory` and `home`, whose .agents/skills are then read too."""
    given = caller.request.query_params
    places = in_place.places(caller.owner, given.get("directory", ""), {"HOME": given.get("home", "")})
    caller.request.state.faults = await in_place.follow(caller.db, caller.owner, places)
    return places


async def _skill(caller: Caller, name: str) -> Row:
    return await library.find(caller.db, caller.owner, name, await places_for(caller))


@route("GET", "/v1/skills")
async def list_skills(caller: Caller, query: str = "", every_state: bool = False) -> list[Row]:
    """Skills by name, or by relevance to `query`. One in .agents/skills that cannot be read is listed as invalid."""
    places = await places_for(caller)
    if query:
        return [library.view(row) for row in await library.matches(caller.db, caller.owner, query, places, 20, True)]
    rows = await skills.every(caller.db, caller.owner, places)
    return [library.view(row) for row in rows if every_state or row["state"] != "inactive"] + [
        {"name": each.path, "description": each.problem, "origin": "folder", "state": "invalid", "version": None}
        for each in caller.request.state.faults
    ]


@route("POST", "/v1/skills")
async def write_skill(caller: Caller, body: NewSkill) -> Row:
    """Add a skill, or a new version of one, on the owner's word. The same text again changes nothing."""
    skill = format.parse(body.text, body.name)
    if body.name and not body.source and format.slug(body.name) != skill.name:
        raise UsageError(f"The text names the skill {skill.name}, not {body.name}.")
    async with caller.db.transaction() as tx:
        await log.lock(tx, caller.owner)
        old = await skills.named(tx, caller.owner, skill.name, library.STORED)
        files = (await library.whole(tx, old)).files if old and body.files is None else body.files or {}
        by = Author(caller.owner, "import" if body.source else "user")
        reason = f"From {body.source}." if body.source else "Written by you."
        change = await library.save(tx, by, replace(skill, files=files), reason, source=body.source)
        return library.view(await library.find(tx, caller.owner, skill.name)) | {"changed": bool(change)}


@route("POST", "/v1/skills/install")
async def install(caller: Caller, body: Installation) -> Row:
    """Install every skill at a source. `preview` describes those in `installed`."""
    hub, _, wanted = body.source.partition("/")
    hubs = {row["name"]: row["url"] for row in await skills.hubs(caller.db, caller.owner)}
    if not (hub in hubs or body.source.startswith("/") or sources.is_git(body.source)):
        raise NotFoundError(f"{body.source} is no folder, archive, git address or HUB/SKILL.")
    only = {format.slug(name) for name in (*body.only, *([wanted] if hub in hubs and wanted else []))}
    found = await asyncio.to_thread(sources.read, hubs.get(hub, body.source))
    if missing := only - {each.skill.name for each in found if each.skill}:
        raise NotFoundError(f"{redact(body.source)} has no skill named {', '.join(sorted(missing))}.")
    if not found:
        raise NotFoundError(f"There is no {format.MAIN_FILE} in {redact(body.source)}.")
    preview = []
    skipped = []
    taken = dict[str, str]()
    for each in found:
        if only and not (each.skill and each.skill.name in only):
            continue
        try:
            if not each.skill:
                raise UsageError(each.problem)
            if taken.setdefault(each.skill.name, each.path) != each.path:
                raise ConflictError(f"It has the same name as {taken[each.skill.name]}.")
            preview.append(await _install_one(caller, body, each.path, each.skill))
        except UsageError as error:
            skipped.append({"path": each.path, "reason": str(error)})
    return {"installed": [each["name"] for each in preview], "skipped": skipped, "preview": preview}


async def _install_one(caller: Caller, body: Installation, path: str, skill: format.Skill) -> Row:
    if body.digests is not None and skill.digest not in body.digests:
        raise ConflictError("It was not in the preview, or has changed since.")
    async with caller.db.transaction() as tx:
        await log.lock(tx, caller.owner)
        old = await skills.named(tx, caller.owner, skill.name, library.STORED)
        old = old if old and old["state"] != "inactive" else None
        if old and old["digest"] == skill.digest:
            raise ConflictError("It is installed already.")
        if old and not body.replace and (old["author"] not in ("install", "import") or old["origin"] != body.origin):
            raise ConflictError(f"You have another skill named {skill.name}. --replace makes this its next version.")
        if not body.dry_run:
            by = Author(caller.owner, "import" if body.origin == "import" else "install")
            await library.save(tx, by, skill, f"From {path}.", origin=body.origin, source=path)
    return {
        **{name: getattr(skill, name) for name in ("name", "description", "digest")},
        "path": path,
        "files": sorted(skill.files),
        "bytes": len(skill.body.encode()) + sum(map(len, skill.files.values())),
        "replaces": old and old["version"],
    }


@route("GET", "/v1/skills/{name}")
async def show_skill(caller: Caller, name: str, version: int | None = None, contents: bool = False) -> Row:
    """A skill with `text`, its SKILL.md. With `contents`, also its files in base64."""
    row = await _skill(caller, name)
    chosen = row if version is None else await library.version_of(caller.db, row, version)
    skill = await library.whole(caller.db, chosen, row["name"]) if contents else library.text_of(chosen, row["name"])
    shown = {"description": skill.description, "body": skill.body, "text": format.render(skill)}
    encoded = {"contents": {path: base64.b64encode(data).decode() for path, data in skill.files.items()}}
    files = {"files": sorted(chosen["files"])} | (encoded if contents else {})
    return library.view(row) | library.record(chosen) | shown | files


@route("GET", "/v1/skills/{name}/history")
async def history(caller: Caller, name: str) -> list[Row]:
    row = await _skill(caller, name)
    return [
        library.record(each)
        | {key: each[key] for key in ("reason", "evidence", "created_at")}
        | {"current": each["version"] == row["version"]}
        for each in await skills.versions(caller.db, row["id"])
    ]


@route("GET", "/v1/skills/{name}/diff")
async def diff(caller: Caller, name: str, old: int | None = None, new: int | None = None) -> Row:
    """The difference between two versions; by default, between the current one and the one before it."""
    return await difference(caller, await _skill(caller, name), old, new)


async def difference(caller: Caller, row: Row, old: int | None, new: int | None) -> Row:
    after = await library.version_of(caller.db, row, new or row["version"])
    old = old or after["previous"]
    sides = []
    for each in (await library.version_of(caller.db, row, old) if old else None, after):
        skill = each and await library.whole(caller.db, each, row["name"])
        sides.append({format.MAIN_FILE: format.render(skill).encode(), **skill.files} if skill else {})
    lines: list[str] = []
    for path in sorted({*sides[0], *sides[1]}):
        one, other = (side.get(path, b"") for side in sides)
        if one != other and (b"\0" in one + other or len(one + other) > format.MAX_MAIN_BYTES):
            lines.append(f"{path} differs")
        elif one != other:
            was, now = (data.decode(errors="replace").splitlines() for data in (one, other))
            lines += difflib.unified_diff(was, now, f"{old or 0}/{path}", f"{after['version']}/{path}", lineterm="")
    return {"name": row["name"], "old": old, "new": after["version"], "diff": "\n".join(lines)}


@route("POST", "/v1/skills/{name}/{verb}")
async def change_skill(
    caller: Caller, name: str, verb: Literal["pin", "unpin", "archive", "restore", "rollback"], version: int = 0
) -> Row:
    found = await _skill(caller, name)
    by = Author(caller.owner, "user")
    reason = "You asked for it."
    async with caller.db.transaction() as tx:
        await log.lock(tx, caller.owner)
        row = await skills.get(tx, found["id"])
        if verb == "rollback":
            change: Row | None = await library.roll_back(tx, by, row, version, reason)
        else:
            change = await library.set_state(tx, by, row, verb, reason)
        return library.view(await skills.get(tx, row["id"])) | {"change": change and changes.view(change)}


@route("GET", "/v1/skill-hubs")
async def list_hubs(caller: Caller) -> list[Row]:
    return await skills.hubs(caller.db, caller.owner)


@route("GET", "/v1/skill-hubs/search")
async def search_hubs(caller: Caller, query: str) -> list[Row]:
    """Skills in the owner's hubs that share words with `query`, best first."""
    hits: list[Row] = []
    for hub in await skills.hubs(caller.db, caller.owner):
        for skill in (each.skill for each in await asyncio.to_thread(sources.read, hub["url"])):
            if skill and (score := wording.share(query, f"{skill.name} {skill.description}")):
                name = f"{hub['name']}/{skill.name}"
                hits.append({"name": name, "description": skill.description, "origin": "hub", "score": score})
    return sorted(hits, key=lambda hit: -hit["score"])[:50]


@route("PUT", "/v1/skill-hubs/{name}")
async def add_hub(caller: Caller, name: str, body: Hub) -> Row:
    if format.slug(name) != name or not sources.is_git(body.url) or redact(body.url) != body.url:
        raise UsageError(
            "A hub has a name of lower-case letters, digits and hyphens, and a git address with no password."
        )
    await skills.set_hub(caller.db, caller.owner, name, body.url)
    return {"name": name, "url": body.url}


@route("DELETE", "/v1/skill-hubs/{name}")
async def remove_hub(caller: Caller, name: str) -> Row:
    if not await skills.remove_hub(caller.db, caller.owner, name):
        raise NotFoundError(f"No hub {name!r}. `perdure skills hub list` shows them.")
    return {"removed": name}

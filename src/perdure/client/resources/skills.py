"""Skills, and the hubs that they are installed from."""

import base64
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, Unpack

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.changes import Change
from perdure.schemas.replays import USUAL_TURNS, SkillTest
from perdure.schemas.skills import (
    ChangedSkill,
    Hub,
    HubSkill,
    InstallationReport,
    InvalidSkill,
    RemovedHub,
    Skill,
    SkillDetail,
    SkillDiff,
    SkillUse,
    SkillVerb,
    SkillVersion,
    WrittenSkill,
)


class Folders(TypedDict, total=False):
    """Whose .agents/skills are read too: a project's directory, and a user's home."""

    directory: str | None
    home: str | None


class Skills(Resource[Mode]):
    @operation
    async def get(
        self, name: str, *, version: int | None = None, contents: bool = False, **folders: Unpack[Folders]
    ) -> SkillDetail:
        return await self._get(SkillDetail, _path(name), version=version, contents=contents, **folders)

    @operation
    async def write(
        self, text: str, *, name: str = "", files: Mapping[str, bytes] | None = None, source: str = ""
    ) -> WrittenSkill:
        """Add a skill or a new version of one, from the whole of SKILL.md. With no `files`, it keeps its own."""
        encoded = None
        if files is not None:
            encoded = {path: base64.b64encode(data).decode() for path, data in files.items()}
        body = {"text": text, "name": name, "files": encoded, "source": source}
        return await self._send(WrittenSkill, "POST", "/v1/skills", body, repeatable=True)

    @operation
    async def install(
        self,
        source: str,
        *,
        only: Sequence[str] = (),
        origin: Literal["installed", "import"] = "installed",
        digests: list[str] | None = None,
        replace: bool = False,
        dry_run: bool = False,
    ) -> InstallationReport:
        """From an absolute path, a git address or HUB/SKILL. With `digests`, only what a dry run showed."""
        chosen = {"source": source, "only": list(only), "digests": digests}
        body = {**chosen, "origin": origin, "replace": replace, "dry_run": dry_run}
        repeatable = dry_run or origin == "import"
        return await self._send(InstallationReport, "POST", "/v1/skills/install", body, repeatable=repeatable)

    @operation
    async def change(self, name: str, verb: SkillVerb, *, version: int = 0, **folders: Unpack[Folders]) -> ChangedSkill:
        """`version` is the one to roll back to, if not the one before."""
        return await self._send(ChangedSkill, "POST", f"{_path(name)}/{verb}", query={"version": version, **folders})

    @operation
    async def merge(self, name: str, into: str) -> Change:
        return await self._send(Change, "POST", "/v1/skills/merge", {"skill": name, "into": into})

    @operation
    async def history(self, name: str, **folders: Unpack[Folders]) -> list[SkillVersion]:
        return await self._get(list[SkillVersion], f"{_path(name)}/history", **folders)

    @operation
    async def diff(
        self, name: str, *, old: int | None = None, new: int | None = None, **folders: Unpack[Folders]
    ) -> SkillDiff:
        """By default, between the current version and the one before it."""
        return await self._get(SkillDiff, f"{_path(name)}/diff", old=old, new=new, **folders)

    @operation
    async def start_test(
        self,
        name: str,
        *,
        version: int | None = None,
        against: int | None = None,
        turns: int = USUAL_TURNS,
        budget: float | None = None,
        **folders: Unpack[Folders],
    ) -> SkillTest:
        """Replay past turns in sealed copies, with `version` and with `against`, where 0 is no skill."""
        body = {"version": version, "against": against, "turns": turns, "budget": budget}
        return await self._send(SkillTest, "POST", f"{_path(name)}/tests", body, query={**folders})

    @operation
    async def get_test(self, test: str, *, wait: float = 0) -> SkillTest:
        """After waiting up to `wait` seconds for a further turn, or for the end."""
        return await self._get(SkillTest, f"/v1/skill-tests/{segment(test)}", wait=wait)

    @operation
    async def stop_test(self, test: str) -> SkillTest:
        return await self._send(SkillTest, "POST", f"/v1/skill-tests/{segment(test)}/stop", repeatable=True)

    @operation
    async def used_in(self, turn: str) -> list[SkillUse]:
        return await self._get(list[SkillUse], f"/v1/turns/{segment(turn)}/skills")

    @operation
    async def report_outcome(self, turn: str, ok: bool) -> list[SkillUse]:
        """A checker's verdict on the skills that a turn used. It overrules exit codes and corrections."""
        path = f"/v1/turns/{segment(turn)}/outcome"
        return await self._send(list[SkillUse], "POST", path, {"ok": ok}, repeatable=True)

    @operation
    async def hubs(self) -> list[Hub]:
        return await self._get(list[Hub], "/v1/skill-hubs")

    @operation
    async def add_hub(self, name: str, url: str) -> Hub:
        return await self._send(Hub, "PUT", f"/v1/skill-hubs/{segment(name)}", {"url": url})

    @operation
    async def remove_hub(self, name: str) -> RemovedHub:
        return await self._send(RemovedHub, "DELETE", f"/v1/skill-hubs/{segment(name)}")

    @operation
    async def search_hubs(self, query: str) -> list[HubSkill]:
        return await self._get(list[HubSkill], "/v1/skill-hubs/search", query=query)

    @operation
    async def list_with_invalid(
        self, *, query: str = "", every_state: bool = False, with_bundled: bool = False, **folders: Unpack[Folders]
    ) -> list[Skill | InvalidSkill]:
        """As `list`, and then those in the folders that cannot be read."""
        return await self._get(
            list[Skill | InvalidSkill],
            "/v1/skills",
            query=query,
            every_state=every_state,
            with_bundled=with_bundled,
            **folders,
        )

    @operation
    async def list(
        self, *, query: str = "", every_state: bool = False, with_bundled: bool = False, **folders: Unpack[Folders]
    ) -> list[Skill]:
        """By name, or by relevance to `query`. `with_bundled` adds those that ship with Perdure."""
        answer = list[Skill | InvalidSkill]
        found = await self._get(
            answer, "/v1/skills", query=query, every_state=every_state, with_bundled=with_bundled, **folders
        )
        return [each for each in found if isinstance(each, Skill)]


def _path(name: str) -> str:
    return f"/v1/skills/{segment(name)}"

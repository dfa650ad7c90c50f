"""Skills, their versions and uses, and where they are installed from."""

from datetime import datetime
from typing import Literal

from pydantic import Base64Bytes, Field

from perdure.schemas.base import Omissible, RequestBody, Schema, StrictRequestBody
from perdure.schemas.changes import Change

SkillState = Literal["inactive", "active", "stale", "archived", "merged"]
SkillVerb = Literal["pin", "unpin", "archive", "restore", "rollback"]
Judge = Literal["exit_code", "correction", "checker"]


class SkillFigures(Schema):
    """How one version has fared."""

    version: int
    author: str
    trial: bool = Field(description="Whether the agent wrote it, and it has yet to succeed.")
    uses: int
    judged: int
    successes: int
    success_rate: float | None


class Skill(SkillFigures):
    name: str
    description: str
    origin: str
    state: SkillState
    pinned: bool
    source: str
    created_at: datetime
    touched_at: datetime


class InvalidSkill(Schema):
    """One in .agents/skills that cannot be read."""

    name: str = Field(description="Its path.")
    description: str = Field(description="What is wrong with it.")
    origin: Literal["folder"] = "folder"
    state: Literal["invalid"] = "invalid"
    version: None = None


class SkillDetail(Skill):
    body: str
    text: str = Field(description="The whole of SKILL.md.")
    files: list[str]
    contents: Omissible[dict[str, str]] = Field(None, description="Its files in Base64, if they were asked for.")


class WrittenSkill(Skill):
    changed: bool


class ChangedSkill(Skill):
    change: Change | None


class SkillEvidence(Schema):
    """A step that ran, or the user's words."""

    call: Omissible[str] = None
    step: Omissible[str] = None
    ok: Omissible[bool] = None
    source: Omissible[str] = None
    quote: Omissible[str] = None


class SkillVersion(SkillFigures):
    reason: str
    evidence: list[SkillEvidence]
    created_at: datetime
    current: bool


class SkillDiff(Schema):
    name: str
    old: int | None
    new: int
    diff: str


class SkillUse(Schema):
    name: str
    version: int
    how: str
    ok: bool | None
    judge: Judge | None


class Verdict(RequestBody):
    ok: bool


class NewSkill(StrictRequestBody):
    text: str = Field(description="The whole of SKILL.md.")
    name: str = Field("", max_length=200, description="The skill that is being edited, or a name if the text has none.")
    files: dict[str, Base64Bytes] | None = Field(None, description="Left out, an existing skill keeps its files.")
    source: str = Field("", max_length=4096, description="Given by importers.")


class SkillMerge(RequestBody):
    skill: str = Field(max_length=200)
    into: str = Field(max_length=200)


class Installation(StrictRequestBody):
    source: str = Field(min_length=1, max_length=4096, description="An absolute path, a git address or HUB/SKILL.")
    origin: Literal["installed", "import"] = "installed"
    only: list[str] = Field([], description="Names; empty for every skill at the source.")
    digests: list[str] | None = Field(None, description="From a preview: install nothing but what it showed.")
    replace: bool = Field(False, description="Also replace skills that the owner or the agent wrote.")
    dry_run: bool = False


class SkillPreview(Schema):
    name: str
    description: str
    digest: str
    path: str
    files: list[str]
    bytes: int
    replaces: int | None = Field(description="The version that it follows.")


class SkippedSkill(Schema):
    path: str
    reason: str


class InstallationReport(Schema):
    installed: list[str]
    skipped: list[SkippedSkill]
    preview: list[SkillPreview] = Field(description="Those in `installed`.")


class Hub(Schema):
    name: str
    url: str


class HubAddress(RequestBody):
    url: str = Field(max_length=2000)


class RemovedHub(Schema):
    removed: str


class HubSkill(Schema):
    name: str = Field(description="HUB/SKILL.")
    description: str
    origin: Literal["hub"] = "hub"
    score: float

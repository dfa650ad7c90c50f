"""A skill's rows. What it says is in its versions, of which one is current."""

from datetime import datetime
from typing import Any

from perdure.schemas.base import Schema
from perdure.schemas.skills import Skill, SkillEvidence, SkillFigures, SkillState, SkillUse

# The authors that are models, or code that acts for the agent.
AGENTS = ("agent", "review", "curator")


class SkillHead(Schema):
    id: int
    owner: str
    name: str
    place: str  # the folder that it is read from, if any
    stamp: str  # of that folder's files, as last read
    origin: str
    source: str
    state: SkillState
    pinned: bool
    version: int
    successor: int | None
    created_at: datetime
    touched_at: datetime


class SkillContent(Schema):
    owner: str
    version: int
    previous: int | None
    description: str
    body: str  # empty in a listing
    front: dict[str, Any]
    files: dict[str, str]  # their hashes, by path
    digest: str
    author: str
    uses: int
    judged: int
    successes: int

    def figures(self) -> SkillFigures:
        success_rate = round(self.successes / self.judged, 3) if self.judged else None
        return SkillFigures.of(self, trial=self.author in AGENTS and not self.successes, success_rate=success_rate)


class SkillRecord(SkillHead, SkillContent):
    """With its current version."""

    def public(self) -> Skill:
        return Skill.of(self, **dict(self.figures()))


class VersionRecord(SkillContent):
    reason: str
    evidence: list[SkillEvidence]
    created_at: datetime


class SkillPhrases(Schema):
    """The words of its name, and then those of its description and of each trigger."""

    id: int
    phrases: list[list[str]]


class UseRecord(SkillUse):
    id: int
    skill_id: int
    body: str


class MissedRequest(Schema):
    skill_id: int
    text: str

"""Facts: what Perdure remembers."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from perdure.schemas.base import GivenTime, Omissible, RequestBody, Schema, StrictRequestBody
from perdure.schemas.changes import Change

FactKind = Literal["user", "fact", "note"]
FactState = Literal["inactive", "active", "superseded", "merged", "faded"]
KeepResult = Literal["added", "pending", "reinforced", "known"]
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]


class Fact(Schema):
    id: int
    text: str
    kind: FactKind
    confidence: float
    source: str
    origin: str
    state: FactState
    created_at: datetime
    reinforced_at: datetime
    scope: Literal["user", "project"]
    project: str | None
    topic: str | None
    supersedes: str | None = Field(description="The text of the fact that it replaced.")


class AddedFact(Fact):
    result: KeepResult


class FactEvidence(Schema):
    source: str
    quote: str
    session: str | None
    created_at: datetime


class FactWithEvidence(Fact):
    evidence: list[FactEvidence]


class FactDetail(FactWithEvidence):
    history: list[FactWithEvidence]
    changes: list[Change]


class NewFact(StrictRequestBody):
    text: _Text
    kind: FactKind = "fact"
    project: str = Field("", max_length=4096, pattern="^(/.*)?$", description="A directory; empty for everywhere.")
    topic: str = Field("", max_length=100, description="A view of the user supersedes the last one on its topic.")
    source: str = Field("", max_length=1000, description="Given by importers. One source adds a text only once.")
    confidence: float | None = Field(None, ge=0, le=1)
    time: GivenTime | None = None


class FactText(RequestBody):
    text: _Text


class Forgotten(Schema):
    forgotten: int = Field(description="How many facts were erased, with their earlier wordings.")
    restatements: Omissible[list[str]] = Field(None, description="The agent's other facts that said the same.")
    similar: Omissible[list[Fact]] = Field(None, description="Facts that are near it in meaning, and were kept.")


class ProfileRoom(Schema):
    shown: list[int] = Field(description="The ids of the facts about the user that a new session's prompt holds.")
    left_out: list[int] = Field(description="The ids of those that it has no room for.")
    notice: str = Field(description="What to tell the user about that. Empty if all fit.")


class MemoryQuestion(RequestBody):
    question: str = Field(min_length=1, max_length=2000)


class MemoryAnswer(Schema):
    answer: str
    facts: list[Fact]
    provider: Literal["perdure", "honcho"]

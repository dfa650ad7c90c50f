"""What was learned: changes to memory and skills, the reviews that make them, and the curator's runs."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from perdure.schemas.base import RequestBody, Schema
from perdure.schemas.turns import TurnStatus, TurnUsage

ChangeState = Literal["pending", "applied", "rejected", "undone"]
ChangeVerb = Literal["approve", "reject", "undo"]


class PlannedChange(Schema):
    """One that a dry run would make."""

    action: str
    subject: str
    reason: str


class Change(PlannedChange):
    id: int
    author: str
    state: ChangeState
    created_at: datetime
    held: str | None = Field(description="Why it had to wait for approval.")
    turn: str | None
    run: str | None
    command: str | None = Field(description="The command that undoes or approves it.")


class ChangeDetail(Change):
    diff: str


class Review(Schema):
    session: str
    turn: str
    status: TurnStatus
    reply: str | None
    error: str | None
    usage: TurnUsage
    why: str
    changes: list[Change]


class NoReview(Schema):
    status: Literal["none", "queued"] = Field(description="It is `queued` until the review begins.")
    turn: None = None
    changes: list[Change] = []


class NewCuratorRun(RequestBody):
    dry_run: bool = False


class CuratorRun(Schema):
    id: str
    dry_run: bool
    error: str | None
    created_at: datetime
    status: Literal["running", "completed", "failed"]
    changes: list[Change | PlannedChange]

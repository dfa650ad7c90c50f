"""What a turn waits on: a risky action, a question, or more money."""

from typing import Literal

from pydantic import Field

from perdure.schemas.base import OffsetTime, RequestBody, Schema

ApprovalKind = Literal["approval", "question", "budget"]
ApprovalState = Literal["pending", "approved", "denied", "expired"]


class Approval(Schema):
    id: str
    kind: ApprovalKind
    subject: str
    reason: str = Field(description='To follow the word "this".')
    choices: list[str]
    state: ApprovalState
    answer: str
    session: str
    turn: str
    call: str | None
    expires_at: OffsetTime | None


class Decision(RequestBody):
    approve: bool
    answer: str = Field("", max_length=100_000, description="The answer to a question, or the reason for a denial.")
    always: bool = Field(False, description="With a risky action's approval, save a rule that allows it again.")


class ApprovalRule(Schema):
    """One exact command or path that needs no approval, in one workspace on one backend."""

    id: str
    subject: str
    backend: str
    directory: str
    created_at: OffsetTime

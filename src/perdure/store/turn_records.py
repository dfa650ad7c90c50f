"""The parts of a turn's row, each for those who need it."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from perdure.core.settings import TurnSettings
from perdure.schemas.base import Schema
from perdure.schemas.messages import StoredImage
from perdure.schemas.sessions import SessionKind, SessionTurn
from perdure.schemas.submission import Profile
from perdure.schemas.turns import Turn, TurnStatus, TurnUsage

StoredSettings = Annotated[TurnSettings, BeforeValidator(TurnSettings.stored)]


class TurnRecord(Schema):
    """What never changes once the turn is prepared."""

    id: str
    owner: str
    session_id: str
    number: int
    kind: SessionKind
    source: str
    text: str
    profile: Annotated[Profile, BeforeValidator(Profile.stored)]
    settings: StoredSettings
    environment: dict[str, str]
    backend: str
    parent_id: str | None
    root_id: str
    depth: int
    fanout: str | None
    created_at: datetime
    account: str  # the turn whose budget it spends
    prepared: bool  # until then, its settings lack what the model's server says

    @model_validator(mode="before")
    @classmethod
    def _derived(cls, row: dict[str, Any]) -> dict[str, Any]:
        return row | {"account": row["account"] or row["root_id"], "prepared": bool(row["context"])}


class Repetition(BaseModel):
    """What a model has done again and again in this turn."""

    model_config = ConfigDict(frozen=True)

    recent: list[str] = []  # digests of the latest calls with their results
    streak: int = 0  # calls in a row that repeat one of those
    failing: int = 0  # those of the streak that failed
    written_calls: int = 0  # replies that wrote a tool call as text
    answers: int = 0  # answers that did not meet their schema
    empty: dict[str, int] = Field({}, description="Empty replies, by STEP.MODEL.")


class TurnProgress(Schema):
    """What changes as the turn runs."""

    id: str
    session_id: str
    kind: SessionKind
    source: str
    status: TurnStatus
    epoch: int
    stopping: bool
    reply: str | None
    error: str | None
    steps: int
    restarts: int
    crashes: int
    overflows: int
    repetition: Repetition
    merged_into: str | None
    awaits: str | None  # the approval for more money
    created_at: datetime
    finished_at: datetime | None


class StepProgress(TurnProgress):
    has_open_calls: bool
    is_steered: bool


class TurnReport(TurnProgress):
    """With what the turn and its sub-agents have used."""

    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    cost: float | None
    unpriced_calls: int
    awaits_money: bool

    def public(self) -> Turn:
        usage = TurnUsage(
            prompt_tokens=self.prompt_tokens,
            completion_tokens=self.completion_tokens,
            cached_tokens=self.cached_tokens,
            cache_write_tokens=self.cache_write_tokens,
            cost=self.cost,
            unpriced_calls=self.unpriced_calls,
            steps=self.steps,
            total_tokens=self.prompt_tokens + self.completion_tokens,
        )
        is_held_up = self.awaits_money and self.status == "running"
        status = "waiting" if is_held_up else self.status
        return Turn(self.session_id, self.id, status, self.reply, self.error, usage)


class ListedTurn(TurnReport):
    number: int
    text: str
    context: dict[str, Any]

    def in_session(self) -> SessionTurn:
        return SessionTurn.of(self, **vars(self.public()))


class UnfinishedTurn(Schema):
    id: str
    number: int
    kind: SessionKind
    status: TurnStatus
    fanout: str | None
    is_admitted: bool


class QueuedMessage(Schema):
    """One that another turn answers."""

    id: str
    number: int
    text: str
    images: list[StoredImage]

"""Tokens, cost, and how the stack stands."""

from typing import Literal

from pydantic import Field

from perdure.schemas.base import Omissible, Schema
from perdure.schemas.turns import TurnStatus

Grouping = Literal["model", "purpose", "day"]


class UsageSum(Schema):
    """A group has the field that the report is grouped by. The total has none of the three."""

    model: Omissible[str] = None
    purpose: Omissible[str] = None
    day: Omissible[str] = None
    calls: int
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cache_write_tokens: int = 0
    cost: float | None = Field(description="In dollars. Null if no call had a price.")
    unpriced_calls: int = 0
    estimated_calls: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def cached_share(self) -> float:
        return self.cached_tokens / self.prompt_tokens if self.prompt_tokens else 0


class BudgetStanding(Schema):
    period: Literal["day", "month"]
    limit: float
    spent: float


class UsageReport(Schema):
    rows: list[UsageSum]
    total: UsageSum
    budgets: list[BudgetStanding] = []


class Figures(Schema):
    turns: dict[TurnStatus, int]
    sessions: int
    approvals: int = Field(description="Those that wait.")


class Space(Schema):
    """In bytes, for all owners together."""

    database: int
    parts: dict[str, int]


class Health(Schema):
    version: str
    host: str
    installation: str


class Finding(Schema):
    """One check of `perdure doctor`."""

    check: str
    ok: bool
    detail: str
    fix: str | None = None


class Service(Schema):
    name: str
    state: Literal["running", "stopped", "external"]
    address: str


class Platform(Schema):
    name: str
    state: str


class Services(Schema):
    services: list[Service]
    platforms: list[Platform]
    temporal_ui: str | None
    is_temporal_embedded: bool
    namespace: str
    queue: str

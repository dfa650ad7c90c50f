"""The options of `Client.submit` that the ways in set. `perdure.schemas.submission` describes and checks them all."""

from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from perdure.schemas.submission import Mode, Risky


class ExtraOptions(TypedDict, total=False):
    skills: list[str]
    deliver: str
    by_voice: bool


class GoalOptions(TypedDict, total=False):
    until: str
    text: str


class ProfileOptions(TypedDict, total=False):
    instructions: str
    tools: list[str] | None
    without: list[str]
    risky: "Risky"
    attended: bool
    recall: bool
    learn: bool
    max_steps: int
    setup: str
    check: str
    goal: GoalOptions
    extra: ExtraOptions


class MessageOptions(TypedDict, total=False):
    images: list[dict[str, str]]
    mode: "Mode"
    key: str
    model: str | None
    backend: str | None
    budget: float
    directory: str | None
    environment: dict[str, str]
    profile: ProfileOptions
    source: str

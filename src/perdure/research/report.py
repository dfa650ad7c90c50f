"""The experiment's figures, and how they are shown."""

import math
from statistics import mean
from typing import Literal

from pydantic import BaseModel

from perdure.research.experiment import Arm
from perdure.research.trials import Outcome
from perdure.schemas.base import Omissible

Phase = Literal["unseen", "unrelated"]
_PHASES: tuple[Phase, ...] = ("unseen", "unrelated")
_Z = 1.96
_BAR = 30


class Figures(BaseModel):
    """Of a set of trials. `steps` and `tokens` are means."""

    successes: int
    tasks: int
    rate: float
    interval: tuple[float, float]
    steps: int | float
    tokens: int | float


class Difference(BaseModel):
    gain: float
    interval: tuple[float, float]


class ArmSummary(BaseModel):
    unseen: Figures | None
    unrelated: Figures | None
    curve: list[Figures]
    families: dict[str, Figures]
    skills: list[str]
    trials: list[Outcome]
    against_off: Omissible[dict[Phase, Difference | None]] = None

    def figures(self, phase: Phase) -> Figures | None:
        return self.unseen if phase == "unseen" else self.unrelated


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a rate. Unlike the usual one, it holds at 0 and at 100%."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(0, centre - reach), min(1, centre + reach)


def _figures(outcomes: list[Outcome]) -> Figures:
    successes = sum(outcome.success for outcome in outcomes)
    return Figures(
        successes=successes,
        tasks=len(outcomes),
        rate=successes / len(outcomes),
        interval=wilson(successes, len(outcomes)),
        steps=mean(outcome.steps for outcome in outcomes),
        tokens=mean(outcome.tokens for outcome in outcomes),
    )


def _difference(arm: Figures | None, base: Figures | None) -> Difference | None:
    """Newcombe's interval. It ignores that both arms had the same tasks, and that a family's tasks go together."""
    if not arm or not base:
        return None
    gain = arm.rate - base.rate
    below = math.hypot(arm.rate - arm.interval[0], base.interval[1] - base.rate)
    above = math.hypot(arm.interval[1] - arm.rate, base.rate - base.interval[0])
    return Difference(gain=gain, interval=(gain - below, gain + above))


def _summary(arm: Arm) -> ArmSummary:
    families: dict[str, list[Outcome]] = {}
    for outcome in arm.unseen:
        families.setdefault(outcome.family, []).append(outcome)
    curve = []
    if arm.rounds:
        curve = [_figures(outcomes) for outcomes in (*arm.rounds, arm.unseen)]
    return ArmSummary(
        unseen=_figures(arm.unseen) if arm.unseen else None,
        unrelated=_figures(arm.unrelated) if arm.unrelated else None,
        curve=curve,
        families={family: _figures(outcomes) for family, outcomes in families.items()},
        skills=arm.skills,
        trials=[*arm.unseen, *arm.unrelated],
    )


def summarise(arms: dict[str, Arm]) -> dict[str, ArmSummary]:
    summaries = {name: _summary(arm) for name, arm in arms.items()}
    off = summaries.get("off")
    for name, arm in summaries.items():
        if off and name != "off":
            arm.against_off = {phase: _difference(arm.figures(phase), off.figures(phase)) for phase in _PHASES}
    return summaries


def render(summaries: dict[str, ArmSummary]) -> str:
    lines = []
    for phase in _PHASES:
        lines += ["", f"{phase.title() + ' tasks':<16}success  95% interval  steps  tokens  against off"]
        for name, arm in summaries.items():
            if figures := arm.figures(phase):
                difference = (arm.against_off or {}).get(phase)
                lines.append(_row(name, figures, difference))
    for name, arm in summaries.items():
        if arm.curve:
            lines += ["", *_curve(name, arm)]
    return "\n".join(line.rstrip() for line in lines).strip()


def _row(name: str, figures: Figures, difference: Difference | None) -> str:
    low, high = figures.interval
    row = (
        f"  {name:<14}{_score(figures):>7}  {low:>4.0%} to {high:>4.0%}  {figures.steps:>5.1f}  {figures.tokens:>6.0f}"
    )
    if difference:
        least, most = difference.interval
        row += f"  {100 * difference.gain:+.0f} points ({100 * least:+.0f} to {100 * most:+.0f})"
    return row


def _curve(name: str, arm: ArmSummary) -> list[str]:
    lines = [f"Learning curve of {name}: success at the first attempt, by tasks of the family seen before"]
    for seen, figures in enumerate(arm.curve):
        bar = "█" * round(_BAR * figures.rate)
        lines.append(f"  {seen:>2}  {bar:·<{_BAR}} {_score(figures)}")
    families = ", ".join(f"{family} {_score(figures)}" for family, figures in arm.families.items())
    return [*lines, f"  {families}"]


def _score(figures: Figures) -> str:
    return f"{figures.successes}/{figures.tasks}"

"""The experiment's figures, and how they are shown."""

import math
from dataclasses import asdict
from statistics import mean
from typing import Any

from perdure.research.experiment import Arm
from perdure.research.trials import Outcome

_Z = 1.96
_BAR = 30


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a rate. Unlike the usual one, it holds at 0 and at 100%."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(0, centre - reach), min(1, centre + reach)


def _figures(outcomes: list[Outcome]) -> dict[str, Any] | None:
    if not outcomes:
        return None
    won = sum(outcome.success for outcome in outcomes)
    costs = {"steps": mean(o.steps for o in outcomes), "tokens": mean(o.tokens for o in outcomes)}
    return {
        "successes": won,
        "tasks": len(outcomes),
        "rate": won / len(outcomes),
        "interval": wilson(won, len(outcomes)),
    } | costs


def _difference(arm: dict[str, Any] | None, base: dict[str, Any] | None) -> dict[str, Any] | None:
    """Newcombe's interval. It ignores that both arms had the same tasks, and that a family's tasks go together."""
    if not arm or not base:
        return None
    gain = arm["rate"] - base["rate"]
    below = math.hypot(arm["rate"] - arm["interval"][0], base["interval"][1] - base["rate"])
    above = math.hypot(arm["interval"][1] - arm["rate"], base["rate"] - base["interval"][0])
    return {"gain": gain, "interval": (gain - below, gain + above)}


def summarise(arms: dict[str, Arm]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, arm in arms.items():
        families = dict.fromkeys(outcome.family for outcome in arm.unseen)
        found[name] = {
            "unseen": _figures(arm.unseen),
            "unrelated": _figures(arm.unrelated),
            "curve": [_figures(outcomes) for outcomes in (*arm.rounds, arm.unseen)] if arm.rounds else [],
            "families": {family: _figures([o for o in arm.unseen if o.family == family]) for family in families},
            "skills": arm.skills,
            "trials": [asdict(outcome) for outcome in (*arm.unseen, *arm.unrelated)],
        }
    for name in found.keys() - {"off"} if "off" in found else ():
        found[name]["against_off"] = {p: _difference(found[name][p], found["off"][p]) for p in ("unseen", "unrelated")}
    return found


def render(summary: dict[str, Any]) -> str:
    lines = []
    for phase in ("unseen", "unrelated"):
        lines += ["", f"{phase.title() + ' tasks':<16}success  95% interval  steps  tokens  against off"]
        for name, arm in summary.items():
            if figures := arm[phase]:
                (low, high) = figures["interval"]
                change = arm.get("against_off", {}).get(phase)
                gain = (
                    "{:+.0f} points ({:+.0f} to {:+.0f})".format(
                        *(100 * x for x in (change["gain"], *change["interval"]))
                    )
                    if change
                    else ""
                )
                costs = f"{figures['steps']:>5.1f}  {figures['tokens']:>6.0f}"
                count = f"{figures['successes']}/{figures['tasks']}"
                lines.append(f"  {name:<14}{count:>7}  {low:>4.0%} to {high:>4.0%}  {costs}  {gain}")
    for name, arm in summary.items():
        if arm["curve"]:
            lines += ["", f"Learning curve of {name}: success at the first attempt, by tasks of the family seen before"]
            lines += [
                f"  {seen:>2}  {'█' * round(_BAR * p['rate']):·<{_BAR}} {p['successes']}/{p['tasks']}"
                for seen, p in enumerate(arm["curve"])
            ]
            lines.append(
                "  " + ", ".join(f"{family} {f['successes']}/{f['tasks']}" for family, f in arm["families"].items())
            )
    return "\n".join(line.rstrip() for line in lines).strip()

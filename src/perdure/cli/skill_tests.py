"""skills test."""

import os
from pathlib import Path

from perdure.cli.output import Json, print_result, tell
from perdure.client import SyncClient
from perdure.core.text import one_line
from perdure.core.usage import dollars
from perdure.schemas.replays import USUAL_TURNS, Replay, SideFigures, SkillTest

_VERDICTS = {"better": "does better than", "same": "does as well as", "worse": "does worse than"}


def test(
    name: str,
    *,
    at: int | None = None,
    against: int | None = None,
    turns: int = USUAL_TURNS,
    budget: float | None = None,
    json: Json = False,
) -> int:
    """Replay past turns that used a skill in sealed copies, with its new version and without it.

    Parameters
    ----------
    at
        The version to test. By default one that waits for approval, or else the current one.
    against
        The version on the other side, or 0 for no skill. By default the one before.
    turns
        How many past turns to replay, the latest first.
    budget
        The most to spend, in dollars. By default learning.replay_budget, or else budget.turn.
    """
    with SyncClient() as client:
        client.hand_over_keys()
        report = client.skills.start_test(
            name, version=at, against=against, turns=turns, budget=budget, directory=os.getcwd(), home=str(Path.home())
        )
        try:
            report = _follow(client, report)
        except KeyboardInterrupt:
            client.skills.stop_test(report.id)
            raise
    print_result(report, "\n".join(_lines(report)), json)
    return int(report.status == "failed")


def _follow(client: SyncClient, report: SkillTest) -> SkillTest:
    told = 0
    while report.status == "running":
        if report.remaining not in (0, told):
            told = report.remaining
            tell(f"{report.id}: {told} to replay.")
        report = client.skills.get_test(report.id, wait=30)
    return report


def _lines(report: SkillTest) -> list[str]:
    new = report.with_version
    old = report.without_version
    lines = []
    for turn in report.replayed:
        lines.append(f"{turn.turn}  {one_line(turn.request, 60)}")
        if turn.files_from != "own checkpoint":
            lines.append(f"    It changed no file, so the copy is of the {turn.files_from}.")
        lines += [_replay(new, turn.with_version), _replay(old, turn.without_version)]
    lines += [f"{turn.turn}  Skipped. {one_line(turn.reason, 300)}" for turn in report.skipped]
    if lines:
        lines.append("")
    if report.replayed:
        lines += [_figures(new), _figures(old)]
    return [*lines, report.error or _conclusion(report)]


def _replay(side: SideFigures, replay: Replay) -> str:
    outcome = "success" if replay.success else "failure"
    if replay.worked_around:
        outcome += " after a failed command"
    return f"    {side.label}: {outcome}. {replay.why}"


def _figures(side: SideFigures) -> str:
    cost = "unknown cost" if side.cost is None else dollars(side.cost)
    successes = f"{side.successes} of {side.turns} succeeded"
    if side.worked_around:
        successes += f" ({side.worked_around} after a failed command)"
    return f"{side.label.capitalize()}: {successes}, {side.steps_in_words}, {side.tokens:,} tokens, {cost}"


def _conclusion(report: SkillTest) -> str:
    if not report.replayed and not report.skipped:
        return f"No past turn has used {report.skill}, so there is nothing to replay."
    if not report.replayed:
        return "No turn could be replayed."
    if report.verdict == "unknown":
        return "Neither side succeeded, so this shows nothing. A replay has no network, no .git and no ignored files."
    return f"{report.with_version.label.capitalize()} {_VERDICTS[report.verdict]} {report.without_version.label}."

"""The figures of the finished databases. Each database counts once, however many questions it has."""

from statistics import fmean

from pydantic import BaseModel

from perdure.research.sql.experiment import Unit
from perdure.research.sql.intervals import Estimate, estimate
from perdure.research.sql.records import ArmName, Lesson, Trial

_BASELINES: tuple[ArmName, ...] = ("off", "control")


class Figures(BaseModel):
    """`steps`, `tokens` and `characters`, of learned text shown, are means for a question."""

    successes: int
    questions: int
    rate: float
    steps: float
    tokens: float
    characters: float


class DatabaseArm(Figures):
    owner: str
    trials: list[Trial]


class DatabaseSummary(BaseModel):
    name: str
    lender: str
    arms: dict[ArmName, DatabaseArm]
    lessons: list[Lesson]


class ArmSummary(Figures):
    interval: tuple[float, float] | None


class Difference(BaseModel):
    """Of the full arm from another, paired by database."""

    success: Estimate
    steps: Estimate
    tokens: Estimate


class Summary(BaseModel):
    run: str
    seed: int
    arms: dict[ArmName, ArmSummary]
    against: dict[ArmName, Difference]
    databases: list[DatabaseSummary]
    unfinished: list[str]


def summarise(run: str, seed: int, units: list[Unit]) -> Summary:
    """At least one of the units must be finished."""
    databases = [_of_database(unit) for unit in units if unit.is_finished]
    columns = {arm: [database.arms[arm] for database in databases] for arm in units[0].arms}
    against = {}
    if "full" in columns:
        against = {arm: _difference(columns["full"], columns[arm]) for arm in _BASELINES if arm in columns}
    return Summary(
        run=run,
        seed=seed,
        arms={arm: _of_arm(column) for arm, column in columns.items()},
        against=against,
        databases=databases,
        unfinished=[unit.database.name for unit in units if not unit.is_finished],
    )


def _of_database(unit: Unit) -> DatabaseSummary:
    arms = {}
    lessons: list[Lesson] = []
    for arm, record in unit.arms.items():
        trials = record.trials_of(unit.database.unseen)
        lessons += record.lessons.values()
        arms[arm] = DatabaseArm(
            successes=sum(trial.success for trial in trials),
            questions=len(trials),
            rate=fmean(trial.success for trial in trials),
            steps=fmean(trial.steps for trial in trials),
            tokens=fmean(trial.tokens for trial in trials),
            characters=fmean(trial.shown.characters for trial in trials),
            owner=record.owner,
            trials=trials,
        )
    return DatabaseSummary(name=unit.database.name, lender=unit.lender.name, arms=arms, lessons=lessons)


def _of_arm(column: list[DatabaseArm]) -> ArmSummary:
    rate = estimate([each.rate for each in column], least=0, most=1)
    return ArmSummary(
        successes=sum(each.successes for each in column),
        questions=sum(each.questions for each in column),
        rate=rate.mean,
        interval=rate.interval,
        steps=fmean(each.steps for each in column),
        tokens=fmean(each.tokens for each in column),
        characters=fmean(each.characters for each in column),
    )


def _difference(full: list[DatabaseArm], other: list[DatabaseArm]) -> Difference:
    pairs = list(zip(full, other, strict=True))
    return Difference(
        success=estimate([ours.rate - theirs.rate for ours, theirs in pairs], least=-1, most=1),
        steps=estimate([ours.steps - theirs.steps for ours, theirs in pairs]),
        tokens=estimate([ours.tokens - theirs.tokens for ours, theirs in pairs]),
    )


def render(summary: Summary) -> str:
    parts = [_arm_lines(summary), _difference_lines(summary), _database_lines(summary), _closing_lines(summary)]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def signed(value: Estimate, scale: int = 1, digits: int = 0) -> str:
    """Such as "+12 (-3 to +27)"."""
    text = f"{scale * value.mean:+z.{digits}f}"
    if value.interval:
        low, high = value.interval
        text += f" ({scale * low:+z.{digits}f} to {scale * high:+z.{digits}f})"
    return text


def _arm_lines(summary: Summary) -> list[str]:
    lines = ["Unseen questions   right  success  95% interval  steps  tokens  learned characters"]
    for name, arm in summary.arms.items():
        interval = ""
        if arm.interval:
            low, high = arm.interval
            interval = f"{low:.0%} to {high:.0%}"
        costs = f"{arm.steps:>5.1f}  {arm.tokens:>6.0f}  {arm.characters:>18.0f}"
        lines.append(f"  {name:<13}{_score(arm):>9}  {arm.rate:>7.0%}  {interval:>12}  {costs}")
    return lines


def _difference_lines(summary: Summary) -> list[str]:
    return [
        f"full against {name}: points {signed(each.success, scale=100)}, "
        f"steps {signed(each.steps, digits=1)}, tokens {signed(each.tokens)}"
        for name, each in summary.against.items()
    ]


def _database_lines(summary: Summary) -> list[str]:
    width = max(len("Database"), *(len(database.name) + 2 for database in summary.databases))
    lines = ["Database".ljust(width) + "".join(f"{arm:>9}" for arm in summary.arms)]
    for database in summary.databases:
        scores = "".join(f"{_score(arm):>9}" for arm in database.arms.values())
        lines.append(f"  {database.name}".ljust(width) + scores)
    return lines


def _closing_lines(summary: Summary) -> list[str]:
    lines = [f"Means and 95% intervals treat a database as the unit. Databases: {len(summary.databases)}."]
    if lessons := [lesson for database in summary.databases for lesson in database.lessons]:
        right = sum(lesson.trial.success for lesson in lessons)
        taught = sum(lesson.changes > 0 for lesson in lessons)
        tokens = fmean(lesson.tokens for lesson in lessons)
        lines.append(
            f"Experience: {right} of {len(lessons)} right at once, and the review made a change after {taught}. "
            f"Each took {tokens:.0f} tokens, with feedback and review."
        )
    if summary.unfinished:
        lines.append(f"Not finished, and left out: {', '.join(summary.unfinished)}.")
    return lines


def _score(figures: Figures) -> str:
    return f"{figures.successes}/{figures.questions}"

"""The learning experiment: an experience phase, then unseen tasks, in arms that differ only in what may be learned."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from perdure.client.options import ProfileOptions
from perdure.core.errors import UsageError
from perdure.research.tasks import UNRELATED, Task
from perdure.research.trials import Bench, Outcome


@dataclass(frozen=True)
class ArmProfiles:
    """What an arm may do while it gains experience, if it has that phase, and in the test."""

    experience: ProfileOptions | None
    test: ProfileOptions


_SEARCH_ONLY = ProfileOptions(
    learn=False,
    tools=["terminal", "read_file", "write_file", "session_search"],
    without=["memory", "skills"],
)
# No arm learns from the test.
ARMS = {
    "off": ArmProfiles(experience=None, test={"recall": False, "learn": False}),
    "search": ArmProfiles(experience=_SEARCH_ONLY, test=_SEARCH_ONLY),
    "full": ArmProfiles(experience={}, test={"learn": False}),
    "reference": ArmProfiles(experience=None, test={"learn": False}),
}


@dataclass(frozen=True)
class Plan:
    rounds: list[list[Task]]
    unseen: list[Task]
    unrelated: list[Task]

    @classmethod
    def of(cls, tasks: list[Task], rounds: int) -> "Plan":
        """The first `rounds` tasks of each family are experience, and the rest are the test."""
        families: defaultdict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            families[task.family].append(task)
        unrelated = families.pop(UNRELATED, [])
        if short := [name for name, members in families.items() if len(members) <= rounds]:
            raise UsageError(f"The family {short[0]!r} needs more than {rounds} tasks, or none is left for the test.")
        if not families:
            raise UsageError("There is no family of tasks to learn from.")
        phases = [[members[number] for members in families.values()] for number in range(rounds)]
        return cls(phases, [task for members in families.values() for task in members[rounds:]], unrelated)


@dataclass
class Arm:
    rounds: list[list[Outcome]] = field(default_factory=list)  # first attempts, before any feedback
    unseen: list[Outcome] = field(default_factory=list)
    unrelated: list[Outcome] = field(default_factory=list)
    skills: list[str] = field(default_factory=list)


def run_arm(name: str, bench: Bench, plan: Plan, report: Callable[[str, Outcome], None]) -> Arm:
    profiles = ARMS[name]
    arm = Arm()
    if name == "reference":
        references = {task.family: task.reference for task in plan.unseen if task.reference}
        for family, text in references.items():
            bench.client.skills.write(text, name=family)
    if profiles.experience is not None:
        for number, tasks in enumerate(plan.rounds, 1):
            outcomes = [
                _experience(bench, f"round {number} {task.family}", task, profiles.experience, report) for task in tasks
            ]
            arm.rounds.append(outcomes)
    arm.unseen = _test(bench, "unseen", plan.unseen, profiles.test, report)
    arm.unrelated = _test(bench, "unrelated", plan.unrelated, profiles.test, report)
    arm.skills = [skill.name for skill in bench.client.skills.list() if skill.origin != "folder"]
    return arm


def _test(
    bench: Bench, phase: str, tasks: list[Task], profile: ProfileOptions, report: Callable[[str, Outcome], None]
) -> list[Outcome]:
    outcomes = []
    for number, task in enumerate(tasks, 1):
        outcome = bench.attempt(f"{phase} {number}", task, profile)
        outcomes.append(bench.clear(outcome))
        report(f"{phase} {number} of {len(tasks)}", outcome)
    return outcomes


def _experience(
    bench: Bench, key: str, task: Task, profile: ProfileOptions, report: Callable[[str, Outcome], None]
) -> Outcome:
    first = bench.attempt(key, task, profile)
    report(key, first)
    if not first.success and task.feedback:
        report(f"{key}, after feedback", bench.correct(f"{key} feedback", task, first, profile))
    return bench.clear(first)

"""The learning experiment: an experience phase, then unseen tasks, in arms that differ only in what may be learned."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from perdure.core.errors import UsageError
from perdure.research.tasks import UNRELATED, Task
from perdure.research.trials import Bench, Outcome

# What each arm may do while it gains experience, if it has that phase, and in the test. No arm learns from the test.
_SEARCH_ONLY = {
    "learn": False,
    "tools": ["terminal", "read_file", "write_file", "session_search"],
    "without": ["memory", "skills"],
}
ARMS: dict[str, tuple[dict[str, Any] | None, dict[str, Any]]] = {
    "off": (None, {"recall": False, "learn": False}),
    "search": (_SEARCH_ONLY, _SEARCH_ONLY),
    "full": ({}, {"learn": False}),
    "reference": (None, {"learn": False}),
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
    (learning, testing) = ARMS[name]
    arm = Arm()
    if name == "reference":
        for family, text in {task.family: task.reference for task in plan.unseen if task.reference}.items():
            bench.client.request("POST", "/v1/skills", {"name": family, "text": text}, repeatable=True)
    for number, tasks in enumerate(plan.rounds if learning is not None else [], 1):
        arm.rounds.append(
            [_experience(bench, f"round {number} {task.family}", task, learning or {}, report) for task in tasks]
        )
    for phase, tasks, outcomes in (("unseen", plan.unseen, arm.unseen), ("unrelated", plan.unrelated, arm.unrelated)):
        for number, task in enumerate(tasks, 1):
            outcomes.append(bench.clear(bench.attempt(f"{phase} {number}", task, testing)))
            report(f"{phase} {number} of {len(tasks)}", outcomes[-1])
    arm.skills = [skill["name"] for skill in bench.client.get("/v1/skills") if skill["origin"] != "folder"]
    return arm


def _experience(
    bench: Bench, key: str, task: Task, profile: dict[str, Any], report: Callable[[str, Outcome], None]
) -> Outcome:
    first = bench.attempt(key, task, profile)
    report(key, first)
    if not first.success and task.feedback:
        report(f"{key}, after feedback", bench.correct(f"{key} feedback", task, first, profile))
    return bench.clear(first)

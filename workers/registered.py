"""Every workflow and activity that a worker runs."""

import inspect
from collections.abc import Callable
from typing import Any

from perdure.activities.maintenance import MaintenanceActivities
from perdure.activities.replays import ReplayActivities
from perdure.activities.sandboxes import SandboxActivities
from perdure.activities.scheduled import ScheduledActivities
from perdure.activities.turns import TurnActivities
from perdure.runtime.process import Runtime
from perdure.workflows.compaction import Compaction
from perdure.workflows.conversation import Conversation
from perdure.workflows.curator import Curation, Curator
from perdure.workflows.fanout import Fanout
from perdure.workflows.job import Job
from perdure.workflows.maintenance import Maintenance
from perdure.workflows.sandboxes import Halt, KeepAwake, StopSandbox
from perdure.workflows.skill_test import SkillTest
from perdure.workflows.turn import Turn
from perdure.workflows.watch import Watch

WORKFLOWS: list[type] = [
    Compaction,
    Conversation,
    Curation,
    Curator,
    Fanout,
    Halt,
    Job,
    KeepAwake,
    Maintenance,
    SkillTest,
    StopSandbox,
    Turn,
    Watch,
]
ACTIVITY_CLASSES = [MaintenanceActivities, ReplayActivities, SandboxActivities, ScheduledActivities, TurnActivities]


def activities(runtime: Runtime) -> list[Callable[..., Any]]:
    instances = [activity_class(runtime) for activity_class in ACTIVITY_CLASSES]
    return [method for each in instances for _, method in inspect.getmembers(each, inspect.iscoroutinefunction)]

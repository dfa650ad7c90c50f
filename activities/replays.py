"""The activities of a skill's test."""

from temporalio import activity

from perdure.learning.replays import testing
from perdure.runtime.process import Runtime
from perdure.store import skill_tests
from perdure.workflows.contract import Children


class ReplayActivities:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @activity.defn
    async def locate_skill_test(self, test: str) -> str:
        return (await skill_tests.get(self._runtime.db, test)).host

    @activity.defn
    async def next_replay(self, test: str) -> Children:
        child = await testing.advance(self._runtime, test)
        return Children([child] if child else [])

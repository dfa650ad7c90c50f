"""Testing a skill's version by replay."""

from perdure.learning.replays import testing
from perdure.schemas.replays import NewSkillTest, SkillTest
from perdure.service.parameters import Caller, Wait
from perdure.service.routing import new_router
from perdure.service.skills import NamedSkill

router = new_router("skills")


@router.post("/skills/{name}/tests")
async def start_test(caller: Caller, skill: NamedSkill, body: NewSkillTest) -> SkillTest:
    """Replay past turns that used the skill in sealed copies, with a version and without it."""
    return await testing.request(caller.runtime, skill, body)


@router.get("/skill-tests/{test}")
async def show_test(caller: Caller, test: str, wait: Wait = 0) -> SkillTest:
    """A test's report so far, after waiting up to `wait` seconds for a further turn or for the end."""
    return await testing.wait_for_progress(caller.runtime, caller.owner, test, wait)


@router.post("/skill-tests/{test}/stop")
async def stop_test(caller: Caller, test: str) -> SkillTest:
    """Stop the running replay, and skip the rest."""
    return await testing.stop(caller.runtime, caller.owner, test)

"""The only skills that a replay has: those that the past turn used, with the tested one at its side's version."""

from perdure.core.errors import NotFoundError
from perdure.core.skills import format
from perdure.learning.skills import library
from perdure.store import skill_tests, skills
from perdure.store.database import Query
from perdure.store.skill_records import SkillContent, SkillRecord
from perdure.store.skill_tests import Case, Side, SkillTestRecord
from perdure.store.turn_records import TurnRecord


async def on_side(db: Query, test: SkillTestRecord, case: Case, side: Side) -> list[SkillRecord]:
    """The side without a merge has the merged skills apart, as they were just before it."""
    versions: dict[int, int | None] = {use.skill_id: use.version for use in await skills.uses_in(db, case.turn_id)}
    if side == "with_version":
        versions |= dict.fromkeys(test.absorbed) | {test.skill_id: test.version}
    else:
        for absorbed in versions.keys() & test.absorbed:
            versions[absorbed] = (await skills.get(db, absorbed)).version
        if test.skill_id in versions:
            versions[test.skill_id] = test.baseline
    return [await _at_version(db, skill_id, version) for skill_id, version in versions.items() if version]


async def in_turn(db: Query, turn: TurnRecord) -> list[SkillRecord]:
    assert turn.fanout
    test = await skill_tests.get(db, turn.fanout)
    for case in await skill_tests.cases(db, test.id):
        if case.next_side:
            return await on_side(db, test, case, case.next_side)
    return []


async def named(db: Query, turn: TurnRecord, name: str) -> SkillRecord:
    for row in await in_turn(db, turn):
        if row.name == format.slug(name):
            return row
    raise NotFoundError(f"No skill {name!r}.")


async def _at_version(db: Query, skill_id: int, version: int) -> SkillRecord:
    row = await skills.get(db, skill_id)
    content = await library.version_of(db, row, version)
    return row.model_copy(update={name: getattr(content, name) for name in SkillContent.model_fields})

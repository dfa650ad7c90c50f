"""The workflow that a skill carries."""

from perdure.core.errors import NotFoundError
from perdure.core.text import decode
from perdure.learning.skills import library
from perdure.store.database import Query
from perdure.store.skill_records import SkillRecord

_PATHS = ("workflow.py", "scripts/workflow.py")


async def script_of(db: Query, skill: SkillRecord) -> str:
    files = (await library.whole(db, skill)).files
    for path in _PATHS:
        if path in files:
            return decode(files[path])
    raise NotFoundError(f"The skill {skill.name} carries no workflow.py.")

"""What a review is told of the memory and skills that there are, so that it replaces and extends them."""

from perdure.core.text import one_line
from perdure.learning import memory, trace
from perdure.learning.skills import library, matching
from perdure.runtime.process import Runtime
from perdure.schemas.submission import ReviewOrigin
from perdure.store import changes, facts, turns
from perdure.store.facts import FactRecord
from perdure.store.turn_records import TurnRecord

_FACTS_A_MESSAGE = 4
_MOST_FACTS = 20
_MOST_SKILLS = 4
_FEW_FACTS = 8  # so few are all shown, since an opposite may share neither words nor subject


async def note(runtime: Runtime, review: TurnRecord, origin: ReviewOrigin, directory: str) -> str:
    db = runtime.db
    owner = review.owner
    found = await trace.read(db, await turns.get(db, origin.of))
    said = [each.text for each in found.said if each.turn_id in origin.turns]

    near: list[FactRecord] = []
    for text in said:
        near += (await memory.recall(runtime, owner, text, directory, loosely=True))[:_FACTS_A_MESSAGE]
    if len(profile := await facts.about_user(db, owner, directory)) <= _FEW_FACTS:
        near += profile
    lines = [memory.numbered_line(fact) for fact in {fact.id: fact for fact in near}.values()][:_MOST_FACTS]
    if lines:
        lines.insert(0, "Known facts, not to be saved again:")

    matches = await matching.for_request(runtime, owner, "\n".join(said), library.STORED, _MOST_SKILLS)
    if skills := [*matches.fitting, *matches.possible][:_MOST_SKILLS]:
        lines += ["Known skills:", *(f"- {skill.name}: {one_line(skill.description, 150)}" for skill in skills)]
    if saved := await changes.skills_saved_in(db, origin.turns):
        lines.append(f"The agent saved these skills already: {', '.join(saved)}")
    return "\n".join(lines)

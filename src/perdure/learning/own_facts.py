"""What the owner does to facts, on their own word and past the gate."""

from dataclasses import replace

from perdure.core.errors import ConflictError, SettingsError, UsageError
from perdure.core.ids import token
from perdure.learning import added_facts, briefing, forgetting, memory
from perdure.learning.changes import Author
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.memory import AddedFact, Fact, FactDetail, FactKind, FactWithEvidence, NewFact, ProfileRoom
from perdure.store import changes, facts
from perdure.store.database import Query

_IMPORT_CONFIDENCE = 0.7


async def add(runtime: Runtime, owner: str, new: NewFact) -> AddedFact:
    """An import has its keys blanked out. A fact that the owner types with one is refused."""
    if new.source:
        by = Author(owner, "import")
        claim = memory.Claim(runtime.db.redact(new.text), new.kind, new.source, _IMPORT_CONFIDENCE)
    else:
        by = Author(owner, "user")
        claim = _typed_claim(runtime, new.text, new.kind)
    claim = replace(claim, project=new.project, topic=new.topic, time=new.time)
    if new.confidence is not None:
        claim = replace(claim, confidence=new.confidence)

    async with runtime.db.transaction() as tx:
        fact, result = await memory.keep(tx, by, claim)
        if result == "added":
            await added_facts.queue(runtime, tx, fact)
        if not new.source:
            await forgetting.lift(tx, owner, claim.text)
    return AddedFact.of(fact.public(), result=result)


async def reword(runtime: Runtime, owner: str, fact_id: int, text: str) -> Fact:
    async with runtime.db.transaction() as tx:
        await changes.lock(tx, owner)
        old = await facts.get(tx, owner, fact_id)
        if old.state != "active":
            raise ConflictError(f"Fact {fact_id} is {old.state}. `perdure memory list` shows those that are held.")
        claim = replace(_typed_claim(runtime, text, old.kind), project=old.project, topic=old.topic)
        fact, _ = await memory.keep(tx, Author(owner, "user"), claim, [old])
        await added_facts.queue(runtime, tx, fact)
    return fact.public()


def _typed_claim(runtime: Runtime, text: str, kind: FactKind) -> memory.Claim:
    if runtime.secrets.occur_in(text):
        raise UsageError("That holds a key or a password, and memory is sent to the model. Put it in the home's .env.")
    return memory.Claim(text, kind, f"user:{token()}", 1.0)


async def explain(db: Query, owner: str, fact_id: int) -> FactDetail:
    fact = await facts.get(db, owner, fact_id)
    history = [
        FactWithEvidence.of(older.public(), evidence=await facts.evidence(db, older.id))
        for older in await facts.forerunners(db, fact_id)
    ]
    made = [change.public() for change in await changes.about(db, owner, "facts", fact_id)]
    return FactDetail.of(fact.public(), evidence=await facts.evidence(db, fact_id), history=history, changes=made)


async def profile_room(runtime: Runtime, owner: str, directory: str) -> ProfileRoom:
    try:
        model = intake.settings_for(runtime).model
    except SettingsError:
        return ProfileRoom(shown=[], left_out=[], notice="")
    profile = await memory.profile(runtime.db, owner, directory, briefing.room_for("profile", model))
    return ProfileRoom(
        shown=[fact.id for fact in profile.shown],
        left_out=[fact.id for fact in profile.left_out],
        notice=briefing.overflow_notice(profile),
    )

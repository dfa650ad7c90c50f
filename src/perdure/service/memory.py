"""Reading, adding, correcting and forgetting facts."""

from fastapi import Depends

from perdure.learning import forgetting, memory, own_facts
from perdure.learning.mirror import syncing
from perdure.schemas.memory import AddedFact, Fact, FactDetail, FactText, Forgotten, NewFact, ProfileRoom
from perdure.service.parameters import Caller, RowId, take_in_edits
from perdure.service.routing import new_router
from perdure.store import facts

router = new_router("memory")
router.dependencies.append(Depends(take_in_edits))


@router.get("/memory-room")
async def profile_room(caller: Caller, directory: str = "") -> ProfileRoom:
    """Which facts about the user fit in the default model's prompt. With no model set up, both lists are empty."""
    return await own_facts.profile_room(caller.runtime, caller.owner, directory)


@router.get("/memory")
async def list_facts(caller: Caller, query: str = "", past: bool = False) -> list[Fact]:
    """Facts in the order they were learned, or by relevance to `query`. `past` adds those no longer held."""
    if query:
        found = await memory.recall(caller.runtime, caller.owner, query, None, loosely=True)
    else:
        found = await facts.every(caller.db, caller.owner, past)
    return [fact.public() for fact in found]


@router.post("/memory")
async def add_fact(caller: Caller, body: NewFact) -> AddedFact:
    """Add a fact on the owner's word. Imports have their keys blanked out."""
    return await own_facts.add(caller.runtime, caller.owner, body)


@router.get("/memory/{fact}")
async def explain_fact(caller: Caller, fact: RowId) -> FactDetail:
    """A fact with its evidence, the views that it replaced, and its changes."""
    return await own_facts.explain(caller.db, caller.owner, fact)


@router.put("/memory/{fact}")
async def edit_fact(caller: Caller, fact: RowId, body: FactText) -> Fact:
    """Supersede a fact with new words. The new fact has its own id."""
    return await own_facts.reword(caller.runtime, caller.owner, fact, body.text)


@router.delete("/memory/{fact}")
async def forget_fact(caller: Caller, fact: RowId) -> Forgotten:
    """Remove a fact, its history and Perdure's copies of it. This cannot be undone."""
    async with syncing.forgetting(caller.runtime, caller.owner), caller.db.transaction() as tx:
        erased = await forgetting.forget(tx, caller.owner, fact)
    similar = [row.public() for row in await forgetting.similar_to(caller.runtime, caller.owner, erased.text)]
    return Forgotten(forgotten=erased.count, restatements=erased.restatements or None, similar=similar or None)

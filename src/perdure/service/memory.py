"""Reading, adding, correcting and forgetting facts."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from perdure.core.errors import ConflictError, SettingsError, UsageError
from perdure.core.ids import token
from perdure.learning import briefing, changes, forgetting, memory
from perdure.learning.changes import Author
from perdure.runtime import intake
from perdure.service.routing import Caller, route
from perdure.store import changes as log
from perdure.store import facts
from perdure.store.database import Row

Id = Annotated[int, Field(ge=1, lt=2**63)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]


class NewFact(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: Text
    kind: Literal["user", "fact", "note"] = "fact"
    project: str = Field("", max_length=4096, pattern="^(/.*)?$", description="A directory; empty for everywhere.")
    topic: str = Field("", max_length=100, description="A view of the user supersedes the last one on its topic.")
    source: str = Field("", max_length=1000, description="Given by importers. One source adds a text only once.")
    confidence: float | None = Field(None, ge=0, le=1)
    time: datetime | None = None


class Wording(BaseModel):
    text: Text


class ProfileRoom(BaseModel):
    shown: list[int] = Field(description="The ids of the facts about the user that a new session's prompt holds.")
    left_out: list[int] = Field(description="The ids of those that it has no room for.")
    notice: str = Field(description="What to tell the user about that. Empty if all fit.")


@route("GET", "/v1/memory-room")
async def profile_room(caller: Caller, directory: str = "") -> ProfileRoom:
    """Which facts about the user fit in the default model's prompt. With no model set up, both lists are empty."""
    try:
        model = intake.settings_for(caller.runtime).model
    except SettingsError:
        return ProfileRoom(shown=[], left_out=[], notice="")
    profile = await memory.profile(caller.db, caller.owner, directory, briefing.room_for("profile", model))
    return ProfileRoom(
        shown=[row["id"] for row in profile.shown],
        left_out=[row["id"] for row in profile.left_out],
        notice=briefing.overflow_notice(profile),
    )


@route("GET", "/v1/memory")
async def list_facts(caller: Caller, query: str = "", past: bool = False) -> list[Row]:
    """Facts in the order they were learned, or by relevance to `query`. `past` adds those no longer held."""
    if query:
        return [memory.view(row) for row in await memory.recall(caller.db, caller.owner, query, None, loosely=True)]
    return [memory.view(row) for row in await facts.every(caller.db, caller.owner, past)]


@route("POST", "/v1/memory")
async def add_fact(caller: Caller, body: NewFact) -> Row:
    """Add a fact on the owner's word. `result` is added, reinforced or known. Imports have their keys blanked out."""
    text = caller.runtime.secrets.redact(body.text) if body.source else _without_secrets(caller, body.text)
    confidence = (0.7 if body.source else 1.0) if body.confidence is None else body.confidence
    source = body.source or f"user:{token()}"
    claim = memory.Claim(text, body.kind, source, confidence, project=body.project, topic=body.topic, time=body.time)
    async with caller.db.transaction() as tx:
        fact, result = await memory.keep(tx, Author(caller.owner, "import" if body.source else "user"), claim)
        if not body.source:
            await forgetting.lift(tx, caller.owner, text)
    return memory.view(fact) | {"result": result}


@route("GET", "/v1/memory/{fact}")
async def explain_fact(caller: Caller, fact: Id) -> Row:
    """A fact with its evidence, the views that it replaced, and its changes."""
    row = await facts.get(caller.db, caller.owner, fact)
    return memory.view(row) | {
        "evidence": await facts.evidence(caller.db, fact),
        "history": [
            memory.view(older) | {"evidence": await facts.evidence(caller.db, older["id"])}
            for older in await facts.forerunners(caller.db, fact)
        ],
        "changes": [changes.view(each) for each in await log.about(caller.db, caller.owner, "facts", fact)],
    }


@route("PUT", "/v1/memory/{fact}")
async def edit_fact(caller: Caller, fact: Id, body: Wording) -> Row:
    """Supersede a fact with new words. The new fact has its own id."""
    async with caller.db.transaction() as tx:
        await log.lock(tx, caller.owner)
        old = await facts.get(tx, caller.owner, fact)
        if old["state"] != "active":
            raise ConflictError(f"Fact {fact} is {old['state']}. `perdure memory list` shows those that are held.")
        text = _without_secrets(caller, body.text)
        kept = {"project": old["project"], "topic": old["topic"]}
        claim = memory.Claim(text, old["kind"], f"user:{token()}", 1.0, **kept)
        return memory.view((await memory.keep(tx, Author(caller.owner, "user"), claim, [old]))[0])


@route("DELETE", "/v1/memory/{fact}")
async def forget_fact(caller: Caller, fact: Id) -> Row:
    """Remove a fact, its history and Perdure's copies of it. This cannot be undone.

    `restatements`, if there are any, are the agent's other facts that said the same and were removed with it.
    """
    async with caller.db.transaction() as tx:
        erased = await forgetting.forget(tx, caller.owner, fact)
    if erased.restatements:
        return {"forgotten": erased.count, "restatements": erased.restatements}
    return {"forgotten": erased.count}


def _without_secrets(caller: Caller, text: str) -> str:
    if caller.runtime.secrets.redact(text) != text:
        raise UsageError("That holds a key or a password, and memory is sent to the model. Put it in the home's .env.")
    return text

"""What was learned, a turn's review, and the outcomes of the skills that a turn used."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from perdure.learning import changes, review
from perdure.learning.skills import outcomes
from perdure.service import turns as turn_routes
from perdure.service.memory import Id
from perdure.service.routing import Caller, route
from perdure.service.skills import difference
from perdure.store import changes as log
from perdure.store import skills, traces, turns
from perdure.store.database import Row


class Outcome(BaseModel):
    ok: bool


@route("GET", "/v1/learned")
async def list_changes(
    caller: Caller,
    limit: Annotated[int, Field(ge=1, le=100_000)] = 50,
    state: Literal["pending", "applied", "rejected", "undone"] | None = None,
) -> list[Row]:
    """Changes to memory and skills, the latest first, each with its reason and the command that undoes it."""
    return [changes.view(row) for row in await log.recent(caller.db, caller.owner, limit, state)]


@route("GET", "/v1/learned/{change}")
async def show_change(caller: Caller, change: Id) -> Row:
    """One change, with the difference that it makes to a skill."""
    row = await log.get(caller.db, caller.owner, change)
    diffs = []
    for edit in row["edits"]:
        if "version" in edit["after"]:
            old = None if edit["before"].get("state") == "inactive" else edit["before"]["version"]
            found = await difference(caller, await skills.get(caller.db, edit["id"]), old, edit["after"]["version"])
            diffs.append(found["diff"])
    return changes.view(row) | {"diff": "\n".join(diffs)}


@route("POST", "/v1/learned/{change}/{verb}")
async def decide_change(caller: Caller, change: Id, verb: Literal["approve", "reject", "undo"]) -> Row:
    async with caller.db.transaction() as tx:
        return changes.view(await changes.decide(tx, caller.owner, change, verb))


@route("GET", "/v1/turns/{turn}/review")
async def show_review(caller: Caller, turn: str, wait: Annotated[float, Field(ge=0, le=300)] = 0) -> Row:
    """A turn's review and its changes, after waiting up to `wait` seconds. The status is `none` if it has none."""
    ended = (await turns.progress(caller.db, turn, caller.owner))["finished_at"]
    if not (found := await traces.turn_with_key(caller.db, caller.owner, review.key(turn))):
        return {"status": "none" if ended else "queued", "turn": None, "changes": []}
    shown = await turn_routes.show.function(caller, found, wait)
    made = await log.recent(caller.db, caller.owner, 100, turn=found)
    why = (await caller.runtime.turn(found)).profile.extra.review.why
    return {**shown, "why": why, "changes": [changes.view(row) for row in reversed(made)]}


@route("GET", "/v1/turns/{turn}/skills")
async def skills_used(caller: Caller, turn: str) -> list[Row]:
    await turns.progress(caller.db, turn, caller.owner)
    shown = ("name", "version", "how", "ok", "judge")
    return [{name: use[name] for name in shown} for use in await skills.uses_in(caller.db, turn)]


@route("POST", "/v1/turns/{turn}/outcome")
async def report_outcome(caller: Caller, turn: str, body: Outcome) -> list[Row]:
    """A checker's verdict on a turn, for the skills that it used. It overrules exit codes and corrections."""
    await turns.progress(caller.db, turn, caller.owner)
    async with caller.db.transaction() as tx:
        verdicts = [(use, body.ok) for use in await skills.uses_in(tx, turn)]
        await outcomes.judge(tx, await turns.get(tx, turn), verdicts, "checker")
    return list(await skills_used.function(caller, turn))

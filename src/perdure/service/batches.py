"""Batches of prompts, and sessions as trajectories."""

import hashlib
from typing import Annotated, Any

from pydantic import Field

from perdure.core import ids
from perdure.core.settings import Settings
from perdure.core.text import one_line
from perdure.llm.chat_format import to_wire
from perdure.llm.stored_replies import reasoning_of
from perdure.llm.transcript import plain_messages
from perdure.runtime import intake
from perdure.schemas.batches import Batch
from perdure.schemas.submission import Profile, Submission
from perdure.service.routing import Caller, route
from perdure.store import fanouts, messages, rewards, sessions, turns
from perdure.store.database import Transaction

_KEPT_OUT = ["memory", "skills", "search", "jobs", "messaging"]


@route("POST", "/v1/batches")
async def start(caller: Caller, body: Batch) -> dict[str, Any]:
    """Queue every item as a turn, or find the batch that an equal request started."""
    settings = intake.settings_for(caller.runtime, body.model or "")
    await intake.require_prices(caller.runtime, settings)
    backend = body.backend or settings.agent.backend
    settings.backend(backend)
    identity = [
        caller.owner,
        settings.model.label,
        backend,
        body.model_dump_json(exclude={"environment", "concurrency"}),
    ]
    batch = "batch-" + hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    async with caller.db.transaction() as tx:
        if not await turns.with_key(tx, caller.owner, batch):
            await _create(caller, tx, batch, body, settings, backend)
    return await show(caller, batch)


async def _create(caller: Caller, tx: Transaction, batch: str, body: Batch, settings: Settings, backend: str) -> None:
    runtime = caller.runtime
    owner = caller.owner
    title = f"A batch of {len(body.items)}"
    top = await intake.open_session(runtime, tx, owner, id=batch, kind="batch", title=title, backend=backend)
    await fanouts.create(
        tx, id=batch, owner=owner, kind="batch", session_id=batch, width=body.concurrency, background=True
    )
    environment = intake.passed_environment(runtime, settings, body.environment)
    members = list[str]()
    for number, item in enumerate(body.items):
        own = f"{batch}-{number}"
        prompt = runtime.secrets.redact(item.prompt)
        directory = str(runtime.home.path / "workspaces" / batch / str(number))
        session = await sessions.create(
            tx, owner, top, id=own, sandbox=own, kind="batch", title=one_line(prompt, 60), directory=directory
        )
        profile = Profile(
            **runtime.secrets.redact_within(item.model_dump(exclude={"prompt"})),
            without=_KEPT_OUT,
            risky="allow" if body.yes else "deny",
            attended=False,
            recall=False,
            learn=False,
            max_steps=body.max_steps,
        )
        submission = Submission(
            text=prompt, profile=profile, environment=environment, source="batch", key=None if number else batch
        )
        members.append((await turns.add(tx, session, submission, settings, fanout=batch)).id)
    await fanouts.set_members(tx, batch, members)


@route("GET", "/v1/batches")
async def listed(caller: Caller) -> list[dict[str, Any]]:
    """Batches with their progress, the latest first."""
    return await fanouts.listed(caller.db, caller.owner, "batch")


async def show(caller: Caller, batch: str) -> dict[str, Any]:
    """A batch's progress."""
    await fanouts.get(caller.db, batch, caller.owner)
    return (await fanouts.listed(caller.db, caller.owner, "batch", batch))[0]


SHOW = route("GET", "/v1/batches/{batch}")(show)


@route("POST", "/v1/batches/{batch}/stop")
async def stop(caller: Caller, batch: str) -> dict[str, Any]:
    """Cancel the items that have not ended."""
    await fanouts.get(caller.db, batch, caller.owner)
    async with caller.db.transaction() as tx:
        for member in await fanouts.members(tx, batch, unfinished=True):
            await turns.request_stop(tx, member["id"])
    return await show(caller, batch)


@route("GET", "/v1/batches/{batch}/trajectories")
async def results(caller: Caller, batch: str, offset: Annotated[int, Field(ge=0)] = 0) -> list[dict[str, Any]]:
    """Up to a hundred items' trajectories, in the order of their prompts."""
    members = (await fanouts.get(caller.db, batch, caller.owner))["members"]
    numbers = range(offset, min(len(members), offset + 100))
    return [await trajectory(caller, f"{batch}-{number}") | {"prompt_index": number} for number in numbers]


async def trajectory(caller: Caller, session: str) -> dict[str, Any]:
    """A whole session as OpenAI messages, compacted ones included, with its tools, outcome and reward."""
    found = await sessions.get(caller.db, session, caller.owner)
    rows = await messages.visible(caller.db, session)
    last = await turns.progress(caller.db, ids.turn_id(session, found.turn_count)) if found.turn_count else None
    if last and last["merged_into"]:
        last = await turns.progress(caller.db, last["merged_into"])
    turn = await caller.runtime.turn(last["id"]) if last else None
    verdict = await rewards.of_turn(caller.db, last["id"]) if last else None
    wire = [to_wire(message) for message in plain_messages(rows)]
    replies = (message for message in wire if message["role"] == "assistant")
    for message, row in zip(replies, (row for row in rows if row["role"] == "assistant"), strict=True):
        if thought := reasoning_of(row):
            message["reasoning_content"] = thought
    whole: dict[str, Any] = {
        "session": session,
        "messages": [{"role": "system", "content": found.system_prompt}, *wire],
        "tools": found.tools,
        "model": turn.settings.model.name if turn else "",
        "timestamp": found.created_at.isoformat(),
        "completed": last["status"] == "completed" if last else True,
        "error": (last and last["error"]) or "",
        "reward": verdict["reward"] if verdict else 0.0 if turn and turn.profile.check else None,
        "tool_stats": await rewards.tool_statistics(caller.db, session),
    }
    # Once more on the way out, since a key may have been added after the text was stored.
    return dict(caller.runtime.secrets.redact_within(whole))


TRAJECTORY = route("GET", "/v1/sessions/{session}/trajectory")(trajectory)


@route("GET", "/v1/turns/{turn}/reward")
async def reward(caller: Caller, turn: str) -> dict[str, Any] | None:
    """What the turn's checker gave and printed, if it has run."""
    await turns.progress(caller.db, turn, caller.owner)
    return await rewards.of_turn(caller.db, turn)

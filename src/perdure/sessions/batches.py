"""A batch is a fan-out of turns that share nothing with their owner's memory, or with each other."""

import hashlib

from perdure.core.errors import NotFoundError
from perdure.core.settings import TurnSettings
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.batches import Batch, BatchProgress, Item
from perdure.schemas.submission import Profile, Submission
from perdure.store import fanouts, sessions, turns
from perdure.store.database import Database, Query, Transaction
from perdure.store.sessions import SessionRecord

_KEPT_OUT = ["memory", "skills", "search", "jobs", "messaging"]


async def start(runtime: Runtime, owner: str, batch: Batch) -> BatchProgress:
    settings = intake.settings_for(runtime, batch.model or "")
    await intake.require_prices(runtime, settings)
    backend = batch.backend or settings.agent.backend
    settings.backend(backend)

    identity = [owner, settings.model.label, backend, batch.model_dump_json(exclude={"environment", "concurrency"})]
    batch_id = "batch-" + hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    async with runtime.db.transaction() as tx:
        if not await turns.with_key(tx, owner, batch_id):
            title = f"A batch of {len(batch.items)}"
            top = await intake.open_session(runtime, tx, owner, id=batch_id, kind="batch", title=title, backend=backend)
            await _queue_items(runtime, tx, top, batch, settings)
    return await progress(runtime.db, owner, batch_id)


async def _queue_items(
    runtime: Runtime, tx: Transaction, top: SessionRecord, batch: Batch, settings: TurnSettings
) -> None:
    await fanouts.create(
        tx, id=top.id, owner=top.owner, kind="batch", session_id=top.id, width=batch.concurrency, background=True
    )
    environment = intake.passed_environment(runtime, settings, batch.environment)
    members = []
    for number, item in enumerate(batch.items):
        session_id = session_of_item(top.id, number)
        session = await sessions.create(
            tx,
            top.owner,
            top,
            id=session_id,
            sandbox=session_id,
            kind="batch",
            title=sessions.title_from(tx, item.prompt),
            directory=str(runtime.home.path / "workspaces" / top.id / str(number)),
        )
        submission = Submission(
            text=item.prompt, profile=_profile(batch, item), environment=environment, source="batch"
        )
        if number == 0:
            submission.key = top.id  # by which an equal request finds the batch
        turn = await turns.add(tx, session, submission, settings, fanout=top.id)
        members.append(turn.id)
    await fanouts.set_members(tx, top.id, members)


def session_of_item(batch_id: str, number: int) -> str:
    return f"{batch_id}-{number}"


def _profile(batch: Batch, item: Item) -> Profile:
    return Profile(
        setup=item.setup,
        check=item.check,
        tools=item.tools,
        without=_KEPT_OUT,
        risky="allow" if batch.yes else "deny",
        attended=False,
        recall=False,
        learn=False,
        max_steps=batch.max_steps,
    )


async def progress(db: Query, owner: str, batch_id: str) -> BatchProgress:
    await fanouts.get(db, batch_id, owner)
    found = await fanouts.listed(db, owner, "batch", batch_id)
    if not found:
        raise NotFoundError(f"{batch_id} is a set of sub-agents, not a batch.")
    return found[0]


async def stop(db: Database, owner: str, batch_id: str) -> BatchProgress:
    await progress(db, owner, batch_id)
    async with db.transaction() as tx:
        for member in await fanouts.members(tx, batch_id, unfinished=True):
            await turns.request_stop(tx, member.id)
    return await progress(db, owner, batch_id)

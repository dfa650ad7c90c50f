"""Opens a checkpoint before a turn's first change, and closes it when the turn ends or waits for its user.

What changes while none is open is taken for the user's own work.
"""

import asyncio

from perdure import sandboxes
from perdure.backends.runner import Runner
from perdure.backends.sandbox import SandboxError, SandboxUnavailableError
from perdure.checkpoints import workspaces
from perdure.checkpoints.git_store import Snapshot
from perdure.runtime.process import Runtime
from perdure.store import checkpoints, events, sessions, turns
from perdure.store.checkpoints import Checkpoint
from perdure.store.turn_records import TurnRecord

_CLOSING_SECONDS = 300


def _openings(_: Runtime) -> dict[str, asyncio.Task[Checkpoint | None]]:
    return {}


async def before_change(runtime: Runtime, turn: TurnRecord, runner: Runner) -> bool:
    """Returns whether the change can be rewound. A sub-agent's belongs to the turn at the top."""
    if not turn.settings.checkpoints.enabled:
        return False
    root = await runtime.turn(turn.root_id)
    if root.kind not in ("chat", "job"):
        return False
    if turn.depth:
        session = await sessions.get(runtime.db, root.session_id)
        if sandboxes.name_of(root, session) != runner.sandbox.spec.name:
            return False
    # It goes on if the call is handed to another activity, and calls side by side share it.
    openings = runtime.shared(_openings)
    if root.id not in openings:
        openings[root.id] = asyncio.create_task(_open(runtime, root, runner))
        openings[root.id].add_done_callback(lambda _: openings.pop(root.id))
    checkpoint = await asyncio.shield(openings[root.id])
    return bool(checkpoint and not checkpoint.problem)


async def _open(runtime: Runtime, turn: TurnRecord, runner: Runner) -> Checkpoint | None:
    db = runtime.db
    if known := await checkpoints.find_open(db, turn.id):
        return known
    if (await turns.progress(db, turn.id)).finished_at:
        return None
    snapshot = Snapshot("", [])
    problem = ""
    try:
        snapshot = await (await workspaces.of(runner)).snapshot()
    except SandboxUnavailableError:
        raise
    except SandboxError as error:
        problem = str(error)
        if not await checkpoints.was_reported(db, turn.session_id, problem):
            await events.notice(db, turn.id, f"This turn's changes cannot be rewound. {problem}")
    return await checkpoints.begin(db, turn.session_id, turn.id, runner.sandbox.spec.name, *snapshot, problem)


async def is_open(runtime: Runtime, turn_id: str) -> bool:
    checkpoint = await checkpoints.find_open(runtime.db, turn_id)
    return bool(checkpoint and not checkpoint.problem)


async def close(runtime: Runtime, turn: TurnRecord) -> None:
    checkpoint = await checkpoints.find_open(runtime.db, turn.id)
    if not checkpoint or checkpoint.problem:
        return
    session = await sessions.get(runtime.db, turn.session_id)
    try:
        async with asyncio.timeout(_CLOSING_SECONDS):
            runner = await sandboxes.open_runner(runtime, turn, session, [])
            snapshot = await (await workspaces.of(runner)).snapshot()
    except (SandboxError, TimeoutError) as error:
        problem = str(error) or "The sandbox did not answer."
        await checkpoints.end(runtime.db, checkpoint.id, "", problem)
        await events.notice(runtime.db, turn.id, f"This turn's changes cannot be rewound. {problem}")
        return
    await checkpoints.end(runtime.db, checkpoint.id, snapshot.tree)

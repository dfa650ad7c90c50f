"""What several checkpoints of one workspace add up to."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field

from perdure.checkpoints import workspaces
from perdure.checkpoints.git_store import KEPT_DAYS, Changes, GitStore
from perdure.checkpoints.workspaces import Workspace
from perdure.runtime.process import Runtime
from perdure.sandboxes import copying
from perdure.schemas.checkpoints import SessionDiff, named
from perdure.store import checkpoints, sessions, turns
from perdure.store import sandboxes as sandbox_records
from perdure.store.checkpoints import Checkpoint

MAX_DIFF_BYTES = 20_000_000


@dataclass
class History:
    workspace: Workspace
    changes: Changes = field(default_factory=dict)  # from before the first checkpoint to after the last
    interrupted: set[str] = field(default_factory=set)  # files that somebody else changed in between


async def of_each_sandbox(runtime: Runtime, owner: str, found: list[Checkpoint], notes: list[str]) -> list[History]:
    """What cannot be covered is said in `notes`."""
    by_sandbox = defaultdict(list)
    for checkpoint in found:
        problem = checkpoint.problem
        if checkpoint.is_open and (await turns.progress(runtime.db, checkpoint.turn_id)).finished_at:
            problem = problem or "Its sandbox could not be reached at its end."
        if problem:
            notes.append(f"The changes of {checkpoint.turn_id} were not recorded. {problem}")
        else:
            by_sandbox[checkpoint.sandbox].append(checkpoint)

    histories = []
    for sandbox, own in by_sandbox.items():
        if not await sandbox_records.of_owner(runtime.db, owner, sandbox):
            notes.append(f"The sandbox {sandbox} was removed, and its checkpoints with it.")
            continue
        files = await copying.files_of(runtime, owner, sandbox)
        history = History(await workspaces.of(files.runner))
        for checkpoint in own:
            await _add(history, checkpoint, notes)
        if large := sorted({path for checkpoint in own for path in checkpoint.left_out}):
            notes.append(f"Too large to record, or not readable: {named(shown(large))}.")
        histories.append(history)
    return histories


async def _add(history: History, checkpoint: Checkpoint, notes: list[str]) -> None:
    store = history.workspace.store
    if not await store.has(checkpoint.before):
        notes.append(f"The checkpoint of {checkpoint.turn_id or 'the rewind'} is gone. They last {KEPT_DAYS} days.")
        return
    after = checkpoint.after or (await history.workspace.snapshot()).tree  # its turn is still running
    changes = await store.changes(checkpoint.before, after)
    unknown = await _unrecorded(store, checkpoint, changes)
    for path, (old, new) in changes.items():
        if path in unknown:
            continue
        first, last = history.changes.get(path, (old, old))
        if last != old:
            history.interrupted.add(path)
        history.changes[path] = (first, new)


async def _unrecorded(store: GitStore, checkpoint: Checkpoint, changes: Changes) -> set[str]:
    """Files that only seem new: they were too large before, or ignored by a rule that has changed."""
    unknown = set(checkpoint.left_out)
    if any(posixpath.basename(path) == ".gitignore" for path in changes):
        added = [path for path, (old, _) in changes.items() if not old]
        unknown |= await store.ignored_in(checkpoint.before, added)
    return unknown


async def diff(runtime: Runtime, owner: str, session_id: str) -> SessionDiff:
    await sessions.get(runtime.db, session_id, owner)
    notes: list[str] = []
    files = []
    text = b""
    for history in await of_each_sandbox(runtime, owner, await checkpoints.standing(runtime.db, session_id), notes):
        changes = {path: (old, new) for path, (old, new) in history.changes.items() if old != new}
        files += sorted(changes)
        text += await history.workspace.store.diff(changes, MAX_DIFF_BYTES)
        if mixed := sorted(history.interrupted & set(changes)):
            notes.append(f"These were also edited between turns, and the diff includes that: {named(shown(mixed))}.")
    if len(text) >= MAX_DIFF_BYTES:
        notes.append(f"The diff is cut at {MAX_DIFF_BYTES:,} bytes.")
    return SessionDiff(session=session_id, diff=text.decode(errors="replace"), files=shown(files), notes=notes)


def shown(paths: list[str]) -> list[str]:
    """A file's name need not be text."""
    return [path.encode(errors="replace").decode() for path in paths]

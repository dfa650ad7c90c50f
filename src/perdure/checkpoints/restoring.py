"""Puts a workspace's files back. They are written from inside the sandbox, with no more rights than a command has."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from perdure.checkpoints.git_store import CheckpointError, Entry, Snapshot, dotted, folders_of, joined, split_paths
from perdure.checkpoints.history import History
from perdure.checkpoints.workspaces import Workspace

_BATCH_BYTES = 8_000_000
_BATCH_FILES = 100
_SECONDS = 300

# Prints those of the paths that hold a file or a link.
_PRESENT = """xargs -0 sh -c 'for each; do [ ! -f "$each" ] && [ ! -L "$each" ] || printf "%s\\0" "$each"; done' sh"""
# A folder goes with its last file.
_REMOVE = """xargs -0 sh -c 'rm -f "$@" || exit; for each; do rmdir -p "${each%/*}" 2>/dev/null; done; :' sh"""
# Arguments: a file for all the content, and then the path, mode, offset and size of each. One that is there keeps its
# permissions, but for the right to run it.
_WRITE = """
all=$1; shift
cat >"$all" || exit
trap 'rm -f "$all" "$staged"' EXIT
while [ $# -gt 0 ]; do
    staged=${1%/*}/.perdure-$$
    mkdir -p "${1%/*}" || exit
    [ -L "$1" ] || [ ! -d "$1" ] || find "$1" -depth -type d -exec rmdir {} + || exit
    if [ "$2" = 120000 ]; then
        rm -f "$1" && ln -s -- "$(tail -c "+$3" "$all" | head -c "$4")" "$1" || exit
    else
        if [ -L "$1" ]; then rm "$1"; elif [ -f "$1" ]; then cp -p "$1" "$staged" && chmod u+w "$staged"; fi
        tail -c "+$3" "$all" | head -c "$4" >"$staged" && [ $(wc -c <"$staged") = "$4" ] || exit
        if [ "$2" = 100755 ]; then [ -x "$staged" ] || chmod +x "$staged"; else chmod a-x "$staged"; fi
        mv -f "$staged" "$1" || exit
    fi
    shift 4
done
"""


@dataclass
class Plan:
    workspace: Workspace
    now: Snapshot
    restored: dict[str, Entry] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


async def plan(history: History, force: bool) -> Plan:
    """Take back a history's changes. A file that somebody else has edited is kept, unless forced."""
    workspace = history.workspace
    found = Plan(workspace, await workspace.snapshot())
    present = await workspace.store.entries(found.now.tree)
    absent = [path for path in history.changes if path not in present and present.keys().isdisjoint(folders_of(path))]
    unrecorded = await _unrecorded(workspace, absent)
    for path, (wanted, expected) in sorted(history.changes.items()):
        current = present.get(path)
        if path in unrecorded:  # no checkpoint could bring it back, so not even by force
            found.kept.append(path)
        elif current == wanted:
            continue
        elif (current != expected or path in history.interrupted) and not force:
            found.kept.append(path)
        elif wanted:
            found.restored[path] = wanted
        else:
            found.removed.append(path)
    _keep_what_is_in_the_way(found, set(present) - set(found.removed))
    return found


async def _unrecorded(workspace: Workspace, paths: list[str]) -> set[str]:
    found = await _sh(workspace, _PRESENT, stdin=joined(map(dotted, paths)))
    return {path.removeprefix("./") for path in split_paths(found)}


def _keep_what_is_in_the_way(found: Plan, staying: set[str]) -> None:
    """A file cannot come back where a folder stays, nor below a file or a link that does."""
    folders = {folder for path in staying for folder in folders_of(path)}
    for path in list(found.restored):
        if path in folders or staying & folders_of(path):
            del found.restored[path]
            found.kept.append(path)


async def carry_out(found: Plan) -> None:
    workspace = found.workspace
    if found.removed:
        await _sh(workspace, _REMOVE, stdin=joined(map(dotted, found.removed)))
    sizes = await workspace.store.sizes([entry.blob for entry in found.restored.values()])
    for batch in _batches(dict(zip(found.restored, sizes, strict=True))):
        contents = await workspace.store.contents([found.restored[path].blob for path in batch])
        arguments = []
        offset = 1
        for path, content in zip(batch, contents, strict=True):
            arguments += [dotted(path), found.restored[path].mode, str(offset), str(len(content))]
            offset += len(content)
        staging = f"{workspace.runner.place.state}/restoring-{os.getpid()}-{id(found)}"
        await _sh(workspace, _WRITE, staging, *arguments, stdin=b"".join(contents))


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    batch: list[str] = []
    for path in sizes:
        batch.append(path)
        if len(batch) == _BATCH_FILES or sum(sizes[each] for each in batch) > _BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch


async def _sh(workspace: Workspace, script: str, *arguments: str, stdin: bytes = b"") -> bytes:

    runner = workspace.runner
    entering = 'cd "$1" || exit\nshift\n'
    argv = ["sh", "-c", entering + script, "sh", runner.place.workspace, *arguments]
    done = await runner.sandbox.run(argv, stdin, _SECONDS)
    if done.code:
        raise CheckpointError(f"Not all files could be put back: {done.complaint}. Mend that, and try again.")
    return done.stdout

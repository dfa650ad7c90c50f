"""A sandbox's workspace with the store that records it."""

import asyncio
import hashlib
import os
import shutil
import time
from dataclasses import dataclass

from perdure.backends.local import run_on_host
from perdure.backends.runner import Runner
from perdure.checkpoints.git_store import KEPT_DAYS, GitStore, Snapshot
from perdure.checkpoints.mirror import Mirror
from perdure.core.home import CHECKPOINTS, Home


@dataclass(frozen=True)
class Workspace:
    runner: Runner
    store: GitStore
    mirror: Mirror | None = None

    async def snapshot(self) -> Snapshot:
        return await (self.mirror or self.store).snapshot()


def local_store(home: Home, workspace: str) -> GitStore:
    place = os.path.relpath(workspace, home.path) if workspace.startswith(f"{home.path}/") else workspace
    name = hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
    return GitStore(run_on_host, str(home.folder(CHECKPOINTS) / name), workspace, (str(home.path),))


async def of(runner: Runner) -> Workspace:
    """A local workspace has one store for all its sessions, out of a confined command's reach."""
    sandbox = runner.sandbox
    home = sandbox.spec.home
    workspace = runner.place.workspace
    stores = home.folder(CHECKPOINTS)
    if sandbox.spec.settings.kind == "local":
        return Workspace(runner, local_store(home, workspace))

    mirrored = stores / sandbox.spec.name
    state = runner.place.state
    if not mirrored.exists() and (await sandbox.run(["sh", "-c", "command -v git"])).code == 0:
        return Workspace(runner, GitStore(sandbox.run, f"{state}/checkpoints", workspace, (state,)))
    mirrored.mkdir(exist_ok=True)
    store = GitStore(run_on_host, str(mirrored), str(mirrored / "copy"))
    return Workspace(runner, store, Mirror(sandbox, workspace, state, store))


async def remove_unused(home: Home) -> None:
    """Each use of a store changes its folder."""
    for store in (home.path / CHECKPOINTS).glob("*"):
        if time.time() - store.stat().st_mtime > KEPT_DAYS * 86_400:
            await asyncio.to_thread(shutil.rmtree, store, ignore_errors=True)

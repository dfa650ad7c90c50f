"""Whatever happens to a workspace between two snapshots can be taken back."""

import asyncio
import os
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.backends.local import run_on_host
from perdure.backends.sandbox import SandboxHandle
from perdure.checkpoints import restoring
from perdure.checkpoints.git_store import GitStore
from perdure.checkpoints.history import History
from perdure.checkpoints.mirror import Mirror
from perdure.checkpoints.workspaces import Workspace

PATHS = st.lists(st.sampled_from(["a", "-b c", "é\n*"]), min_size=1, max_size=3)
STEPS = st.lists(
    st.tuples(PATHS, st.sampled_from(["file", "program", "link", "gone"]), st.binary(max_size=4)), max_size=6
)


def carry_out(root, steps):
    for parts, kind, content in steps:
        path = root
        for part in parts:
            if path.is_symlink() or path.is_file():
                path.unlink()
            path.mkdir(exist_ok=True)
            path /= part
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if kind == "link":
            path.symlink_to("../a" if len(parts) > 1 else "a")
        elif kind != "gone":
            path.write_bytes(content)
            path.chmod(0o755 if kind == "program" else 0o644)


def state_of(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in (*folders, *files)):
            if os.path.islink(path):
                found[path] = os.readlink(path)
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    found[path] = (file.read(), os.stat(path).st_mode)
    return found


@pytest.mark.parametrize("mirrored", [False, True])
@settings(max_examples=20)
@given(STEPS, STEPS)
def test_any_change_is_taken_back(tmp_path_factory, mirrored, setting_up, changing):
    scratch = tmp_path_factory.mktemp("restoring")
    root = scratch / "workspace"
    root.mkdir()
    sandbox = SimpleNamespace(run=run_on_host)
    runner = SimpleNamespace(sandbox=sandbox, place=SandboxHandle("", str(root), str(scratch)))
    store = GitStore(run_on_host, str(scratch / "store"), str(scratch / "copy" if mirrored else root))
    workspace = Workspace(runner, store, Mirror(sandbox, str(root), str(scratch), store) if mirrored else None)

    async def change_and_restore():
        before = await workspace.snapshot()
        carry_out(root, changing)
        after = await workspace.snapshot()
        plan = await restoring.plan(History(workspace, await store.changes(before.tree, after.tree)), force=False)
        await restoring.carry_out(plan)

    carry_out(root, setting_up)
    wanted = state_of(root)
    asyncio.run(change_and_restore())
    assert state_of(root) == wanted

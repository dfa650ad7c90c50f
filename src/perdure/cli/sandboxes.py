"""sandboxes."""

import re
from pathlib import Path

from cyclopts import App

from perdure.cli.copying import copy_in, copy_out
from perdure.cli.output import Flag, Json, print_list, print_result
from perdure.client import SyncClient
from perdure.core.errors import UsageError
from perdure.schemas.sandboxes import Sandbox

app = App(name="sandboxes")
_IN_SANDBOX = re.compile(r"(\w[\w-]*):(.*)", re.S)


@app.command(name="list")
def list_sandboxes(*, all: Flag = False, json: Json = False) -> None:
    """List sandboxes, the latest first.

    Parameters
    ----------
    all
        Include those of the local backend, which are only a shell's state.
    """
    with SyncClient() as client:
        sandboxes = [each for each in client.sandboxes.list() if all or each.kind != "local"]
    rows = [
        {
            "id": each.id,
            "kind": each.kind,
            "state": "busy" if each.busy else each.state,
            "host": each.host,
            "used": each.used_at,
            "error": each.error,
        }
        for each in sandboxes
    ]
    print_list(sandboxes, rows, json, "No sandboxes.")


@app.command
def stop(sandbox: str, *, force: Flag = False, json: Json = False) -> None:
    """Stop a sandbox, named by its id or its session's. Its files are kept, and its next use wakes it.

    Parameters
    ----------
    force
        Kill the commands that are running in it.
    """
    with SyncClient() as client:
        client.hand_over_keys()
        _report(client.sandboxes.stop(sandbox, force=force), json)


@app.command
def rm(sandbox: str, *, force: Flag = False, forget: Flag = False, json: Json = False) -> None:
    """Remove a sandbox and the files that only it holds. Your own folders are never removed.

    Parameters
    ----------
    force
        Kill the commands that are running in it.
    forget
        Drop only Perdure's record, for a sandbox that can no longer be reached.
    """
    with SyncClient() as client:
        client.hand_over_keys()
        _report(client.sandboxes.remove(sandbox, force=force, forget=forget), json)


def _report(sandbox: Sandbox, as_json: bool) -> None:
    print_result(sandbox, f"{sandbox.id} is {sandbox.state}.", as_json)


@app.command(name=["cp", "copy"])
def copy(source: str, target: str, *, json: Json = False) -> None:
    """Copy a file or folder in or out. One side is SANDBOX:PATH or SESSION:PATH, relative to the workspace."""
    outward = _IN_SANDBOX.fullmatch(source)
    inward = _IN_SANDBOX.fullmatch(target)
    remote = outward or inward
    if not remote or (outward and inward):
        raise UsageError("Exactly one side must be SANDBOX:PATH. Put ./ before a local name that holds a colon.")
    sandbox = remote[1]
    path = remote[2] or "."
    with SyncClient() as client:
        client.hand_over_keys()
        if outward:
            sizes = copy_out(client, sandbox, source=path, target=target)
        else:
            sizes = copy_in(client, sandbox, source=Path(source), target=path)
    noun = "file" if len(sizes) == 1 else "files"
    summary = f"Copied {len(sizes):,} {noun}, {sum(sizes):,} bytes."
    print_result({"files": len(sizes), "bytes": sum(sizes)}, summary, json)

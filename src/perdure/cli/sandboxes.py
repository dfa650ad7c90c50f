"""sandboxes."""

import base64
import os
import re
from pathlib import Path, PurePath, PurePosixPath

from cyclopts import App

from perdure.cli.output import Flag, Json, print_json, print_rows, say, tell
from perdure.client import SyncClient, segment
from perdure.core.errors import NotFoundError, PerdureError, UsageError

app = App(name="sandboxes")
_PIECE_BYTES = 4 << 20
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
        rows = [row for row in client.get("/v1/sandboxes") if all or row["kind"] != "local"]
    shown = rows if json else [row | {"state": "busy"} if row["busy"] else row for row in rows]
    print_rows(shown, ["id", "kind", "state", "host", "used_at", "error"], json, "No sandboxes.")


@app.command
def stop(sandbox: str, *, force: Flag = False, json: Json = False) -> None:
    """Stop a sandbox, named by its id or its session's. Its files are kept, and its next use wakes it.

    Parameters
    ----------
    force
        Kill the commands that are running in it.
    """
    _change("POST", f"/v1/sandboxes/{segment(sandbox)}/stop", {"force": force}, json)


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
    _change("DELETE", f"/v1/sandboxes/{segment(sandbox)}", {"force": force, "forget": forget}, json)


def _change(method: str, path: str, query: dict[str, bool], as_json: bool) -> None:
    with SyncClient() as client:
        client.hand_over_keys()
        row = client.request(method, path, query=query)
    if as_json:
        return print_json(row)
    return say(f"{row['id']} is {row['state']}.")


@app.command(name=["cp", "copy"])
def copy(source: str, target: str, *, json: Json = False) -> None:
    """Copy a file or folder in or out. One side is SANDBOX:PATH or SESSION:PATH, relative to the workspace."""
    outward = _IN_SANDBOX.fullmatch(source)
    inward = _IN_SANDBOX.fullmatch(target)
    remote = outward or inward
    if not remote or (outward and inward):
        raise UsageError("Exactly one side must be SANDBOX:PATH. Put ./ before a local name that holds a colon.")
    base = f"/v1/sandboxes/{segment(remote[1])}"
    path = remote[2] or "."
    with SyncClient() as client:
        client.hand_over_keys()
        sizes = _copy_out(client, base, path, target) if outward else _copy_in(client, base, Path(source), path)
    summary = f"Copied {len(sizes):,} file{'s' * (len(sizes) != 1)}, {sum(sizes):,} bytes."
    if json:
        return print_json({"files": len(sizes), "bytes": sum(sizes)})
    return say(summary)


def _name(path: PurePath) -> str:
    return "" if path.name == ".." else path.name


def _copy_out(client: SyncClient, base: str, source: str, target: str) -> list[int]:
    root = Path(target)
    sizes = []
    if root.is_dir() or target.endswith("/"):
        root /= _name(PurePosixPath(source))
    if not (entries := client.get(f"{base}/tree", path=source)):
        raise NotFoundError(f"There is no {source} in the sandbox.")
    for entry in entries:
        local = root / entry["path"]
        remote = str(PurePosixPath(source, entry["path"]))
        # The names come from the sandbox, which is not trusted.
        if not local.resolve().is_relative_to(root.resolve()):
            raise PerdureError(f"{entry['path']} leads out of {root}, so the copy was stopped.")
        if entry["kind"] == "other":
            tell(f"Skipped {remote}: it is a link or a device.")
        elif entry["kind"] == "folder":
            local.mkdir(parents=True, exist_ok=True)
        else:
            sizes.append(_fetch(client, base, remote, local, 0o777 if entry["kind"] == "program" else 0o666))
    return sizes


def _fetch(client: SyncClient, base: str, remote: str, local: Path, mode: int) -> int:
    local.parent.mkdir(parents=True, exist_ok=True)
    staged = local.with_name(f".perdure-copy-{os.getpid()}")
    last = False
    try:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            while not last:
                piece = client.get(f"{base}/file", path=remote, offset=file.tell())
                file.write(base64.b64decode(piece["data"]))
                last = piece["last"]
        return staged.replace(local).stat().st_size
    finally:
        staged.unlink(missing_ok=True)


def _copy_in(client: SyncClient, base: str, source: Path, target: str) -> list[int]:
    if not source.exists():
        raise NotFoundError(f"There is no {source}.")
    into = target.endswith("/") or client.get(f"{base}/tree", path=target, deep=False)[:1] == [
        {"path": "", "kind": "folder"}
    ]
    root = PurePosixPath(target, _name(source) if into else "")
    sizes = []
    for local in [source, *sorted(source.rglob("*"))]:
        piece = {"path": str(root / local.relative_to(source))}
        if (local.is_symlink() and local != source) or not (local.is_dir() or local.is_file()):
            tell(f"Skipped {local}: it is a link or a device.")
        elif local.is_dir():
            client.request("PUT", f"{base}/file", piece | {"kind": "folder"})
        else:
            piece["kind"] = "program" if local.stat().st_mode & 0o100 else "file"
            last = False
            with local.open("rb") as file:
                while not last:
                    offset = file.tell()
                    data = file.read(_PIECE_BYTES)
                    last = len(data) < _PIECE_BYTES
                    more = {"offset": offset, "data": base64.b64encode(data).decode(), "last": last}
                    client.request("PUT", f"{base}/file", piece | more)
                sizes.append(file.tell())
    return sizes

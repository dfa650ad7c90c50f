"""Listing, stopping and removing sandboxes, and copying files to and from them."""

import asyncio
import base64
from typing import Annotated, Any

from pydantic import Base64Bytes, BaseModel, Field

from perdure import sandboxes
from perdure.backends import transfer
from perdure.backends.files import Files
from perdure.backends.runner import Runner
from perdure.core.errors import ConflictError
from perdure.sandboxes import stopping
from perdure.service.routing import Caller, route
from perdure.store import sandboxes as records
from perdure.store.database import Row

Path = Annotated[str, Field(min_length=1, max_length=4096)]
Offset = Annotated[int, Field(ge=0)]


def _view(row: Row) -> dict[str, Any]:
    shown = {name: row[name] for name in ("id", "backend", "state", "host", "error", "created_at", "used_at")}
    return shown | {"session": row["session_id"], "kind": row["settings"]["kind"], "busy": row.get("busy", False)}


async def _reachable(caller: Caller, reference: str) -> Row:
    row = await records.get(caller.db, caller.owner, reference)
    if row["host"] not in ("", caller.runtime.host):
        raise ConflictError(f"The sandbox {row['id']} is on {row['host']}. Run this command there.")
    return row


async def _held(caller: Caller, reference: str, force: bool) -> Row:
    while True:
        row = await _reachable(caller, reference)
        if row["busy"] and not force:
            raise ConflictError(f"A turn or a command is running in {row['id']}. Wait for it, or use --force.")
        if held := await records.hold(caller.db, row["id"], force):
            return held
        await asyncio.sleep(0.2)


async def _files(caller: Caller, reference: str) -> Files:
    row = await _reachable(caller, reference)
    spec = (await sandboxes.sandbox_of(caller.runtime, row)).spec
    row = await sandboxes.register(
        caller.runtime, spec.name, spec.owner, spec.backend, spec.settings, row["session_id"], spec.directory
    )
    sandbox, place, _ = await sandboxes.wake(caller.runtime, row)
    return Files(Runner(sandbox, place, "copy"))  # a shell that has never left the workspace


@route("GET", "/v1/sandboxes")
async def listing(caller: Caller) -> list[dict[str, Any]]:
    """Sandboxes, the latest first."""
    return [_view(row) for row in await records.of_owner(caller.db, caller.owner)]


@route("POST", "/v1/sandboxes/{sandbox}/stop")
async def stop(caller: Caller, sandbox: str, force: bool = False) -> dict[str, Any]:
    """Stop a sandbox and keep its files. `sandbox` is its id, or its session's."""
    row = await _held(caller, sandbox, force)
    await stopping.stop(caller.runtime, row)
    return _view(row | {"state": "stopped", "error": ""})


@route("DELETE", "/v1/sandboxes/{sandbox}")
async def remove(caller: Caller, sandbox: str, force: bool = False, forget: bool = False) -> dict[str, Any]:
    """Remove a sandbox with its files. `forget` drops only the record, for one that can no longer be reached."""
    if forget:
        row = await records.get(caller.db, caller.owner, sandbox)
        await stopping.forget(caller.runtime, row)
    else:
        row = await _held(caller, sandbox, force)
        await stopping.remove(caller.runtime, row)
    return _view(row | {"state": "removed", "error": ""})


@route("GET", "/v1/sandboxes/{sandbox}/tree")
async def tree(caller: Caller, sandbox: str, path: Path, deep: bool = True) -> list[transfer.Entry]:
    """What is at a path, if anything, and then what is under it."""
    files = await _files(caller, sandbox)
    return await transfer.entries(files, (await files.locate(path)).path, deep)


@route("GET", "/v1/sandboxes/{sandbox}/file")
async def read(caller: Caller, sandbox: str, path: Path, offset: Offset = 0) -> dict[str, Any]:
    """One piece of a file, in base64."""
    files = await _files(caller, sandbox)
    data = await transfer.read_piece(files, (await files.locate(path)).path, offset)
    return {"data": base64.b64encode(data).decode(), "last": len(data) < transfer.PIECE_BYTES}


class Piece(BaseModel):
    path: Path
    kind: transfer.Kind = "file"
    offset: Offset = 0
    data: Base64Bytes = b""
    last: bool = True


@route("PUT", "/v1/sandboxes/{sandbox}/file")
async def write(caller: Caller, sandbox: str, body: Piece) -> dict[str, Any]:
    """Make a folder, or add a piece to a file. The file takes its name with the last piece."""
    files = await _files(caller, sandbox)
    path = (await files.locate(body.path)).path
    await transfer.write_piece(files, path, body.kind, body.offset, body.data, body.last)
    return {"path": path}

"""Listing, stopping and removing sandboxes, and copying files. `{sandbox}` is its id, or its session's."""

from perdure.sandboxes import copying, stopping
from perdure.schemas.sandboxes import FileEntry, FilePiece, NewFilePiece, Sandbox, SandboxPath, WrittenFile
from perdure.service.parameters import Caller, Offset
from perdure.service.routing import new_router
from perdure.store import sandboxes

router = new_router("sandboxes")


@router.get("/sandboxes")
async def listing(caller: Caller) -> list[Sandbox]:
    """Sandboxes, the latest first."""
    return [record.public() for record in await sandboxes.of_owner(caller.db, caller.owner)]


@router.post("/sandboxes/{sandbox}/stop")
async def stop(caller: Caller, sandbox: str, force: bool = False) -> Sandbox:
    """Stop a sandbox and keep its files. `sandbox` is its id, or its session's."""
    stopped = await stopping.request_and_wait(caller.runtime, caller.owner, sandbox, "stop", force)
    return stopped.public()


@router.delete("/sandboxes/{sandbox}")
async def remove(caller: Caller, sandbox: str, force: bool = False, forget: bool = False) -> Sandbox:
    """Remove a sandbox with its files. `forget` drops only the record, for one that can no longer be reached."""
    if forget:
        removed = await stopping.forget(caller.runtime, caller.owner, sandbox)
    else:
        removed = await stopping.request_and_wait(caller.runtime, caller.owner, sandbox, "remove", force)
    return removed.public()


@router.get("/sandboxes/{sandbox}/tree")
async def tree(caller: Caller, sandbox: str, path: SandboxPath, deep: bool = True) -> list[FileEntry]:
    """What is at a path, if anything, and then what is under it."""
    files = await copying.files_of(caller.runtime, caller.owner, sandbox)
    return await copying.entries(files, path, deep)


@router.get("/sandboxes/{sandbox}/file")
async def read(caller: Caller, sandbox: str, path: SandboxPath, offset: Offset = 0) -> FilePiece:
    """One piece of a file, in Base64."""
    files = await copying.files_of(caller.runtime, caller.owner, sandbox)
    return await copying.read_piece(files, path, offset)


@router.put("/sandboxes/{sandbox}/file")
async def write(caller: Caller, sandbox: str, body: NewFilePiece) -> WrittenFile:
    """Make a folder, or add a piece to a file. The file takes its name with the last piece."""
    files = await copying.files_of(caller.runtime, caller.owner, sandbox)
    return await copying.write_piece(files, body)


@router.put("/sessions/{session}/file")
async def write_for_session(caller: Caller, session: str, body: NewFilePiece) -> WrittenFile:
    """The same, in the sandbox of a session's next turn, which is made if there is none yet."""
    files = await copying.files_of_session(caller.runtime, caller.owner, session)
    return await copying.write_piece(files, body)

"""Copying files to and from a sandbox, piece by piece. Each call wakes the sandbox if need be."""

import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from perdure.backends import transfer
from perdure.backends.files import Files
from perdure.backends.registry import KINDS
from perdure.backends.runner import Runner
from perdure.backends.sandbox import SandboxError, SandboxUnavailableError
from perdure.core import settings as config
from perdure.core.errors import ConflictError
from perdure.runtime.process import Runtime
from perdure.sandboxes import starting, stopping
from perdure.schemas.sandboxes import FileEntry, FilePiece, NewFilePiece, WrittenFile
from perdure.store import sessions
from perdure.store.sandboxes import SandboxRecord


class CopyError(SandboxError):
    """The sandbox works, but the path is not what the caller took it for."""

    http_status = 409


async def files_of(runtime: Runtime, owner: str, reference: str) -> Files:
    known = await stopping.reachable(runtime, owner, reference)
    record = await starting.register(
        runtime, known.id, known.owner, known.backend, known.settings, known.session_id, known.directory
    )
    return await _files_in(runtime, record)


async def files_of_session(runtime: Runtime, owner: str, session_id: str) -> Files:
    """In the sandbox that its next turn will use, which is made if there is none yet."""
    session = await sessions.get(runtime.db, session_id, owner)
    loaded = config.load(runtime.home)
    backend = session.backend or loaded.agent.backend
    settings = loaded.backend(backend)
    if not session.host:
        raise ConflictError("An imported session has no workspace until it is continued. Send it a message first.")
    if KINDS[settings.kind].host_bound and session.host != runtime.host:
        raise ConflictError(f"That session's sandbox is on {session.host}.")
    name = starting.name_on(backend, settings, session)
    record = await starting.register(runtime, name, owner, backend, settings, session.sandbox, session.directory)
    return await _files_in(runtime, record)


async def _files_in(runtime: Runtime, record: SandboxRecord) -> Files:
    sandbox, place, _ = await starting.wake(runtime, record)
    return Files(Runner(sandbox, place, "copy"))  # a shell that has never left the workspace


@asynccontextmanager
async def _located(files: Files, path: str) -> AsyncIterator[str]:
    try:
        located = await files.locate(path)
        yield located.path
    except SandboxUnavailableError:
        raise
    except SandboxError as error:
        raise CopyError(str(error)) from error


async def entries(files: Files, path: str, deep: bool) -> list[FileEntry]:
    async with _located(files, path) as absolute:
        return await transfer.entries(files, absolute, deep)


async def read_piece(files: Files, path: str, offset: int) -> FilePiece:
    async with _located(files, path) as absolute:
        data = await transfer.read_piece(files, absolute, offset)
    return FilePiece(data=base64.b64encode(data).decode(), last=len(data) < transfer.PIECE_BYTES)


async def write_piece(files: Files, piece: NewFilePiece) -> WrittenFile:
    async with _located(files, piece.path) as absolute:
        await transfer.write_piece(files, absolute, piece.kind, piece.offset, piece.data, piece.last)
    return WrittenFile(path=absolute)

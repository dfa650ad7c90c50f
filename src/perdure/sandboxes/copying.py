"""Copying files to and from a sandbox, piece by piece. Each call wakes the sandbox if need be."""

import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from perdure.backends import transfer
from perdure.backends.files import Files
from perdure.backends.runner import Runner
from perdure.backends.sandbox import SandboxError, SandboxUnavailableError
from perdure.runtime.process import Runtime
from perdure.sandboxes import starting, stopping
from perdure.schemas.sandboxes import FileEntry, FilePiece, NewFilePiece, WrittenFile


class CopyError(SandboxError):
    """The sandbox works, but the path is not what the caller took it for."""

    http_status = 409


async def files_of(runtime: Runtime, owner: str, reference: str) -> Files:
    known = await stopping.reachable(runtime, owner, reference)
    record = await starting.register(
        runtime, known.id, known.owner, known.backend, known.settings, known.session_id, known.directory
    )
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

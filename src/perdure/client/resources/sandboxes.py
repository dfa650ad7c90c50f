"""Sandboxes and their files. `sandbox` is an id, or a session's id."""

import base64

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.sandboxes import FileEntry, FileKind, FilePiece, Sandbox, WrittenFile

_PIECE_BYTES = 4 << 20


class Sandboxes(Resource[Mode]):
    @operation
    async def stop(self, sandbox: str, *, force: bool = False) -> Sandbox:
        """Its files are kept."""
        return await self._send(Sandbox, "POST", f"/v1/sandboxes/{segment(sandbox)}/stop", query={"force": force})

    @operation
    async def remove(self, sandbox: str, *, force: bool = False, forget: bool = False) -> Sandbox:
        """`forget` drops only the record, for one that can no longer be reached."""
        query = {"force": force, "forget": forget}
        return await self._send(Sandbox, "DELETE", f"/v1/sandboxes/{segment(sandbox)}", query=query)

    @operation
    async def tree(self, sandbox: str, path: str, *, deep: bool = True) -> list[FileEntry]:
        """What is at a path, if anything, and then what is under it."""
        return await self._get(list[FileEntry], f"/v1/sandboxes/{segment(sandbox)}/tree", path=path, deep=deep)

    @operation
    async def read(self, sandbox: str, path: str, offset: int = 0) -> FilePiece:
        return await self._get(FilePiece, f"/v1/sandboxes/{segment(sandbox)}/file", path=path, offset=offset)

    @operation
    async def write(
        self, sandbox: str, path: str, data: bytes = b"", *, kind: FileKind = "file", offset: int = 0, last: bool = True
    ) -> WrittenFile:
        """Make a folder, or add a piece to a file. The file takes its name with the last piece."""
        body = {"path": path, "kind": kind, "offset": offset, "data": base64.b64encode(data).decode(), "last": last}
        return await self._send(WrittenFile, "PUT", f"/v1/sandboxes/{segment(sandbox)}/file", body)

    @operation
    async def upload(self, session: str, path: str, data: bytes) -> WrittenFile:
        """Put a whole file where the session's next turn finds it, also before its first."""
        offset = 0
        while True:
            piece = data[offset : offset + _PIECE_BYTES]
            is_last = offset + len(piece) == len(data)
            body = {"path": path, "offset": offset, "data": base64.b64encode(piece).decode(), "last": is_last}
            written = await self._send(WrittenFile, "PUT", f"/v1/sessions/{segment(session)}/file", body)
            if is_last:
                return written
            offset += len(piece)

    @operation
    async def list(self) -> list[Sandbox]:
        return await self._get(list[Sandbox], "/v1/sandboxes")

"""Backends, their sandboxes, and the files in those."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Base64Bytes, Field

from perdure.schemas.base import RequestBody, Schema

SandboxState = Literal["starting", "awake", "stopped", "removed"]
FileKind = Literal["file", "program", "folder", "other"]
SandboxPath = Annotated[str, Field(min_length=1, max_length=4096)]


class Backend(Schema):
    name: str
    kind: str
    default: bool
    place: str = Field(description="Its host or image.")


class BackendTrial(Schema):
    name: str
    kind: str
    ok: bool
    detail: str
    seconds: float


class HostKeyTrust(RequestBody):
    fingerprint: str = ""


class HostKey(Schema):
    host: str
    fingerprint: str | None
    trusted: bool


class Sandbox(Schema):
    id: str
    backend: str
    state: SandboxState
    host: str
    error: str
    created_at: datetime
    used_at: datetime
    session: str
    kind: str
    busy: bool


class FileEntry(Schema):
    path: str = Field(description="Relative to what was listed.")
    kind: FileKind


class FilePiece(Schema):
    data: str = Field(description="Base64.")
    last: bool


class NewFilePiece(RequestBody):
    path: SandboxPath
    kind: FileKind = "file"
    offset: int = Field(0, ge=0)
    data: Base64Bytes = b""
    last: bool = True


class WrittenFile(Schema):
    path: str

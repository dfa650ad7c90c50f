"""Copying files into and out of a sandbox, in pieces that fit a request."""

import base64
import os
from pathlib import Path, PurePath, PurePosixPath

from perdure.cli.output import tell
from perdure.client import SyncClient
from perdure.core.errors import NotFoundError, PerdureError
from perdure.schemas.sandboxes import FileEntry, FileKind

_PIECE_BYTES = 4 << 20


def copy_out(client: SyncClient, sandbox: str, source: str, target: str) -> list[int]:
    """Returns the size of each file that was copied."""
    root = Path(target)
    if root.is_dir() or target.endswith("/"):
        root /= _name(PurePosixPath(source))
    entries = client.sandboxes.tree(sandbox, source)
    if not entries:
        raise NotFoundError(f"There is no {source} in the sandbox.")
    sizes = []
    for entry in entries:
        local = root / entry.path
        remote = str(PurePosixPath(source, entry.path))
        # The names come from the sandbox, which is not trusted.
        if not local.resolve().is_relative_to(root.resolve()):
            raise PerdureError(f"{entry.path} leads out of {root}, so the copy was stopped.")
        if entry.kind == "other":
            tell(f"Skipped {remote}: it is a link or a device.")
        elif entry.kind == "folder":
            local.mkdir(parents=True, exist_ok=True)
        else:
            mode = 0o777 if entry.kind == "program" else 0o666
            sizes.append(_download(client, sandbox, remote, local, mode))
    return sizes


def copy_in(client: SyncClient, sandbox: str, source: Path, target: str) -> list[int]:
    """Returns the size of each file that was copied."""
    if not source.exists():
        raise NotFoundError(f"There is no {source}.")
    root = PurePosixPath(target)
    if target.endswith("/") or _is_folder(client, sandbox, target):
        root /= _name(source)
    sizes = []
    for local in [source, *sorted(source.rglob("*"))]:
        remote = str(root / local.relative_to(source))
        if (local.is_symlink() and local != source) or not (local.is_dir() or local.is_file()):
            tell(f"Skipped {local}: it is a link or a device.")
        elif local.is_dir():
            client.sandboxes.write(sandbox, remote, kind="folder")
        else:
            sizes.append(_upload(client, sandbox, local, remote))
    return sizes


def _name(path: PurePath) -> str:
    return "" if path.name == ".." else path.name


def _is_folder(client: SyncClient, sandbox: str, path: str) -> bool:
    entries = client.sandboxes.tree(sandbox, path, deep=False)
    return entries[:1] == [FileEntry(path="", kind="folder")]


def _download(client: SyncClient, sandbox: str, remote: str, local: Path, mode: int) -> int:
    local.parent.mkdir(parents=True, exist_ok=True)
    staged = local.with_name(f".perdure-copy-{os.getpid()}")
    last = False
    try:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            while not last:
                piece = client.sandboxes.read(sandbox, remote, file.tell())
                file.write(base64.b64decode(piece.data))
                last = piece.last
        return staged.replace(local).stat().st_size
    finally:
        staged.unlink(missing_ok=True)


def _upload(client: SyncClient, sandbox: str, local: Path, remote: str) -> int:
    kind: FileKind = "file"
    if local.stat().st_mode & 0o100:
        kind = "program"
    last = False
    with local.open("rb") as file:
        while not last:
            offset = file.tell()
            data = file.read(_PIECE_BYTES)
            last = len(data) < _PIECE_BYTES
            client.sandboxes.write(sandbox, remote, data, kind=kind, offset=offset, last=last)
        return file.tell()

"""Copies files of any size to and from a sandbox, a piece at a time."""

from typing import cast

from perdure.backends.files import Files
from perdure.backends.sandbox import SandboxError
from perdure.core.errors import LimitError
from perdure.schemas.sandboxes import FileEntry, FileKind

PIECE_BYTES = 4 << 20
_LISTING_BYTES = 8_000_000

_LIST = r"""
[ -e "$1" ] || exit 0
deep=$3
walk() {
    if [ -L "$1" ]; then kind=other
    elif [ -d "$1" ]; then kind=folder
    elif [ ! -f "$1" ]; then kind=other
    elif [ -x "$1" ]; then kind=program
    else kind=file
    fi
    printf '%s %s\0' $kind "$1" || exit
    [ $kind = folder ] && [ -n "$deep" ] || return 0
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        if [ -e "$entry" ] || [ -L "$entry" ]; then walk "$entry"; fi
    done
}
walk "$1" | head -c "$2"
"""
_READ = """
[ -f "$1" ] && [ -r "$1" ] || { echo "it is not a file that can be read" >&2; exit 1; }
tail -c "+$2" <"$1" | head -c "$3"
"""
# Arguments: path, kind, offset, size with this piece, whether it is the last.
_WRITE = """
[ "$2" != folder ] || exec mkdir -p "$1"
[ ! -d "$1" ] || { echo "it is a folder" >&2; exit 1; }
staged=${1%/*}/.perdure-copy
[ "$3" != 0 ] || { mkdir -p "${1%/*}/" && rm -f "$staged"; } || exit
cat >>"$staged" && [ $(wc -c <"$staged") = "$4" ] || { rm -f "$staged"; echo "a piece is missing" >&2; exit 1; }
[ "$2" != program ] || chmod +x "$staged"
[ -z "$5" ] || mv -f "$staged" "$1"
"""


async def entries(files: Files, path: str, deep: bool) -> list[FileEntry]:
    """List a path and, with `deep`, everything under it."""
    done = await files.sh(_LIST, path, str(_LISTING_BYTES), _flag(deep), timeout=300)
    if done.code:
        raise SandboxError(f"Cannot list {path}: {done.complaint}")
    if len(done.stdout) >= _LISTING_BYTES:
        raise LimitError(f"{path} holds too many files. Pack it with tar, and copy the archive.")
    found = [line.partition(" ") for line in done.stdout.decode(errors="replace").split("\0")[:-1]]
    return [FileEntry(path=name.removeprefix(path).lstrip("/"), kind=cast(FileKind, kind)) for kind, _, name in found]


async def read_piece(files: Files, path: str, offset: int) -> bytes:
    done = await files.sh(_READ, path, str(offset + 1), str(PIECE_BYTES), timeout=300)
    if done.code:
        raise SandboxError(f"Cannot read {path}: {done.complaint}")
    return done.stdout


async def write_piece(files: Files, path: str, kind: FileKind, offset: int, data: bytes, last: bool) -> None:
    """Add a piece to a staged copy, which replaces the file with the last piece."""
    size = offset + len(data)
    done = await files.sh(_WRITE, path, kind, str(offset), str(size), _flag(last), stdin=data, timeout=300)
    if done.code:
        raise SandboxError(f"Cannot write {path}: {done.complaint}")


def _flag(value: bool) -> str:
    """A truth value as the scripts test it."""
    return "1" if value else ""

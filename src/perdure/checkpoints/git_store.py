"""A git repository of Perdure's own, which holds states of a workspace as trees. No user's repository is touched."""

import os
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from perdure.backends.files import MAX_FILE_BYTES
from perdure.backends.sandbox import Completed, SandboxError, SandboxTimeoutError
from perdure.core.ids import token

MAX_NEW_FILES = 50_000
MAX_NEW_BYTES = 1_000_000_000
KEPT_DAYS = 30
# Made again by a program, and often large.
NEVER_RECORDED = ("node_modules", ".venv", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox")

_LISTING_SECONDS = 15
_SECONDS = 180
_MOST_NESTING = 5
_TOO_LARGE = 46  # an exit code
_NO_GIT = 47

# Arguments: the store, the workspace, and a name for this use's own index. No setting of the user's applies.
_ENTER = f"""
command -v git >/dev/null || exit {_NO_GIT}
store=$1 workspace=$2 own=$1/use-$3
export GIT_DIR="$1" GIT_INDEX_FILE="$own" GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null LC_ALL=C
home=$HOME HOME=$store XDG_CONFIG_HOME=$store
shift 3
"""
_IN_WORKSPACE = 'cd "$workspace" || exit\nexport GIT_WORK_TREE="$PWD"\n'
_CREATE = """
if [ ! -f "$store/info/attributes" ]; then
    (umask 077; mkdir -p "$store/info" "$store/objects" "$store/refs/kept") || exit
    echo "ref: refs/heads/none" >"$store/HEAD"
    printf '[core]\\nlooseCompression = 1\\nautocrlf = false\\nprotectNTFS = false\\n' >"$store/config"
    printf '[index]\\nskipHash = true\\n' >>"$store/config"
    echo '* -text -filter -ident -working-tree-encoding' >"$store/info/attributes"
fi
"""
# Its arguments are patterns to leave out. In a home folder, so are the programs' own folders.
_BEGIN = f"""{_CREATE}
if [ -f "$store/too-large" ]; then
    if [ ! .gitignore -nt "$store/too-large" ] && [ -n "$(find "$store/too-large" -mtime -1)" ]; then
        cat "$store/too-large" >&2; exit {_TOO_LARGE}
    fi
    rm -f "$store/too-large"
fi
[ "$PWD" != "$home" ] || set -- "$@" '/.*/'
printf '%s\\n' "$@" >"$own.ignore"
[ ! -f "$store/index" ] || cp -p "$store/index" "$own"
"""
# Side by side, since each of the two walks the whole workspace.
_LIST = """
git diff-files -z --name-only >"$own.changed" &
git ls-files -z --others --exclude-standard --exclude-from="$own.ignore" && wait $! || exit
[ ! -s "$own.changed" ] || cat "$own.changed"
"""
# Git looks into a nested repository, or a folder that was a file, only if the index has an entry there.
_OPEN_FOLDERS = f"git update-index -z --index-info || exit\n{_LIST}"
# Says of each path that is there what it is, with a letter before it. "=" stands before a file's kilobytes.
_EXAMINE = rf"""
for each; do
    if [ -L "$each" ]; then printf 'f%s\0' "$each"
    elif [ -d "$each" ]; then printf 'd%s\0' "$each"
    elif [ ! -f "$each" ]; then :
    elif [ -r "$each" ]; then printf 'f%s\0' "$each"
    else printf 'x%s\0' "$each"
    fi
done
find "$@" -prune -type f \( -size +{MAX_FILE_BYTES}c -exec printf 'x%s\0' {{}} + \
    -o -exec sh -c 'printf "=%s\0" $(du -k "$@" | cut -f 1)' sh {{}} + \) 2>/dev/null
exit 0
"""
_DROP = "exec git update-index -z --force-remove --stdin"
_ADD = "git update-index -z --add --remove --replace --stdin || exit\n"
_FINISH = f"""
tree=$(git write-tree) && echo "$tree" >"$own.tree" && mv -f "$own.tree" "$store/refs/kept/$tree" || exit
[ ! -f "$own" ] || mv -f "$own" "$store/index"
rm -f "$own".*
echo "$tree"
[ -f "$store/pruned" ] || : >"$store/pruned"
[ -z "$(find "$store/pruned" -mtime +0)" ] || {{
    : >"$store/pruned"
    find "$store/refs/kept" -type f -mtime +{KEPT_DAYS} -exec rm -f {{}} +
    find "$store" -name 'use-*' -prune -mtime +0 -exec rm -rf {{}} +
    GIT_INDEX_FILE=$store/index git prune --expire=1.day.ago </dev/null >/dev/null 2>&1 &
}}
"""
_GIVE_UP = 'rm -f "$own" "$own".*; echo "$1" >"$store/too-large"'
_TREE_OF = 'git update-index -z --index-info && git write-tree; code=$?; rm -f "$own"; exit $code'
# Its argument is another store, whose objects this one borrows.
_CHECK_OUT = f"""{_CREATE}
mkdir -p "$store/objects/info" && printf '%s\\n' "$1/objects" >"$store/objects/info/alternates" || exit
git update-index -z --index-info && git checkout-index --all --index && git write-tree || exit
[ ! -f "$own" ] || mv "$own" "$store/index"
"""
# Prints those of the paths on standard input that .gitignore files leave out.
_IGNORED = "git check-ignore -z --no-index --stdin || [ $? = 1 ]"
_IGNORED_IN = f"""
trap 'rm -rf "$own" "$own.tree"' EXIT
mkdir "$own.tree" && cd "$own.tree" && export GIT_WORK_TREE="$PWD" && git read-tree "$1" || exit
git ls-files -z .gitignore '*/.gitignore' | git checkout-index -z --stdin
{_IGNORED}
"""

Run = Callable[[list[str], bytes, float], Awaitable[Completed]]


class CheckpointError(SandboxError):
    """Its message is the cause, as a whole sentence."""

    http_status = 409


class Entry(NamedTuple):
    """A file in a tree."""

    mode: str
    blob: str


class Snapshot(NamedTuple):
    tree: str
    left_out: list[str]  # files that are too large, or cannot be read


# What a path held before and after. None stands for no file.
Changes = dict[str, tuple[Entry | None, Entry | None]]


@dataclass(frozen=True)
class _Changed:
    """The paths that differ from the index, and what is there now."""

    paths: set[str]
    files: set[str] = field(default_factory=set)  # with links
    folders: set[str] = field(default_factory=set)
    left_out: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class GitStore:
    run: Run  # on the machine that has both folders
    folder: str
    workspace: str
    private: tuple[str, ...] = ()  # Perdure's own folders, should they lie in the workspace

    async def snapshot(self) -> Snapshot:
        use = token(10)
        try:
            found = await self._changed(use)
        except _TooLarge as error:
            advice = "Leave folders out with a .gitignore, or work in a smaller one."
            reason = f"The workspace is too large for checkpoints: {error}. {advice}"
            await self._sh(_GIVE_UP, use, reason)
            raise CheckpointError(reason) from None

        # A folder that has become a link still seems to have its files.
        wanted = {path for path in found.files - found.left_out if not found.files & folders_of(path)}
        if dropped := found.paths - wanted:
            await self._sh(_IN_WORKSPACE + _DROP, use, stdin=joined(dropped))
        adding = _ADD if wanted else ""
        tree = await self._sh(_IN_WORKSPACE + adding + _FINISH, use, stdin=joined(sorted(wanted)))
        return Snapshot(tree.decode().strip(), sorted(found.left_out))

    async def changes(self, before: str, after: str) -> Changes:
        fields = split_paths(await self._git("diff-tree", "-r", "-z", "--no-renames", before, after))
        found = {}
        for described, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = described.removeprefix(":").split()
            found[path] = (_entry(old_mode, old_blob), _entry(new_mode, new_blob))
        return found

    async def entries(self, tree: str) -> dict[str, Entry]:
        lines = (line.partition("\t") for line in split_paths(await self._git("ls-tree", "-r", "-z", tree)))
        return {path: Entry(*described.split()[::2]) for described, _, path in lines}

    async def check_out(self, source: "GitStore", entries: dict[str, Entry]) -> str:
        """Fill an empty workspace with files from another store on the same machine. Returns their tree."""
        lines = (f"{entry.mode} {entry.blob}\t{path}" for path, entry in entries.items())
        tree = await self._sh(_IN_WORKSPACE + _CHECK_OUT, token(10), source.folder, stdin=joined(lines))
        return tree.decode().strip()

    async def has(self, tree: str) -> bool:
        return bool(await self._sh('git cat-file -t "$1" 2>/dev/null; :', "", tree))

    async def sizes(self, blobs: list[str]) -> list[int]:
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        return list(map(int, (await self._git("cat-file", "--batch-check=%(objectsize)", stdin=asked)).split()))

    async def contents(self, blobs: list[str]) -> list[bytes]:
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        answer = await self._git("cat-file", "--batch=%(objectsize)", stdin=asked)
        found = []
        position = 0
        for _ in blobs:
            start = answer.index(b"\n", position) + 1
            end = start + int(answer[position:start])
            found.append(answer[start:end])
            position = end + 1
        return found

    async def diff(self, changes: Changes, most_bytes: int) -> bytes:
        old = await self._tree_of({path: before for path, (before, _) in changes.items()})
        new = await self._tree_of({path: after for path, (_, after) in changes.items()})
        script = 'git -c core.quotePath=false diff-tree -p -M --no-ext-diff --no-textconv "$1" "$2" | head -c "$3"'
        return await self._sh(script, "", old, new, str(most_bytes))

    async def ignored_in(self, tree: str, paths: list[str]) -> set[str]:
        found = await self._sh(_IGNORED_IN, token(10), tree, stdin=joined(map(dotted, paths)))
        return {path.removeprefix("./") for path in split_paths(found)}

    async def ignored_now(self, paths: list[str]) -> set[str]:
        if not paths:
            return set()
        script = _IN_WORKSPACE + _CREATE + _IGNORED
        found = await self._sh(script, token(10), stdin=joined(map(dotted, paths)))
        return {path.removeprefix("./") for path in split_paths(found)}

    async def ignored_among(self, patterns: list[str]) -> list[str]:
        """The files and folders at or below these paths that .gitignore files leave out."""
        script = (
            'GIT_INDEX_FILE=$store/index exec git ls-files -z --others --ignored --exclude-standard --directory "$@"'
        )
        found = await self._sh(_IN_WORKSPACE + script, "", "--", *map(dotted, patterns))
        return [path.removesuffix("/") for path in split_paths(found)]

    async def _tree_of(self, entries: dict[str, Entry | None]) -> str:
        lines = (f"{entry.mode} {entry.blob}\t{path}" for path, entry in entries.items() if entry)
        return (await self._sh(_TREE_OF, token(10), stdin=joined(lines))).decode().strip()

    async def _changed(self, use: str) -> _Changed:
        patterns = [*NEVER_RECORDED, *map(self._pattern_for, self.private)]
        found = await self._examined(_BEGIN + _LIST, use, *patterns)
        for _ in range(_MOST_NESTING):
            if not found.folders:
                break
            stand_ins = joined(f"100644 {'1' * 40}\t{folder}/.perdure-{use}" for folder in found.folders)
            found = await self._examined(_OPEN_FOLDERS, use, stdin=stand_ins)
        return found

    async def _examined(self, listing: str, use: str, *arguments: str, stdin: bytes = b"") -> _Changed:
        try:
            listed = await self._sh(_IN_WORKSPACE + listing, use, *arguments, stdin=stdin, timeout=_LISTING_SECONDS)
        except SandboxTimeoutError:
            raise _TooLarge(f"listing it takes over {_LISTING_SECONDS} s") from None
        found = _Changed({path.removesuffix("/") for path in split_paths(listed)})
        if len(found.paths) > MAX_NEW_FILES:
            raise _TooLarge(f"it has over {MAX_NEW_FILES:,} new files")
        if not found.paths:
            return found

        script = _IN_WORKSPACE + 'exec xargs -0 sh -c "$1" sh'
        kinds = {"f": found.files, "d": found.folders, "x": found.left_out}
        kilobytes = 0
        for line in split_paths(await self._sh(script, use, _EXAMINE, stdin=joined(map(dotted, found.paths)))):
            if line[0] in kinds:
                kinds[line[0]].add(line[1:].removeprefix("./"))
            elif line[1:].isdigit():
                kilobytes += int(line[1:])
        if kilobytes * 1024 > MAX_NEW_BYTES:
            raise _TooLarge(f"it has over {MAX_NEW_BYTES // 10**9} GB of new files")
        return found

    def _pattern_for(self, folder: str) -> str:
        relative = posixpath.relpath(folder, self.workspace)
        if relative.startswith("..") or relative == ".":
            return ""
        return "/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", relative)

    async def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return await self._sh('exec git "$@"', "", *arguments, stdin=stdin)

    async def _sh(self, script: str, use: str, *arguments: str, stdin: bytes = b"", timeout: float = _SECONDS) -> bytes:
        argv = ["sh", "-c", _ENTER + script, "sh", self.folder, self.workspace, use, *arguments]
        done = await self.run(argv, stdin, timeout)
        if done.code == _NO_GIT:
            raise CheckpointError("Checkpoints need git on the worker's machine.")
        if done.code == _TOO_LARGE:
            raise CheckpointError(done.complaint)
        if done.code:
            raise CheckpointError(f"The checkpoint's store failed: {done.complaint.rstrip('.')}.")
        return done.stdout


class _TooLarge(Exception):
    pass


def folders_of(path: str) -> set[str]:
    parts = path.split("/")
    return {"/".join(parts[:depth]) for depth in range(1, len(parts))}


def _entry(mode: str, blob: str) -> Entry | None:
    return Entry(mode, blob) if int(mode) else None


def dotted(path: str) -> str:
    """So that it cannot be taken for an option."""
    return f"./{path}"


def joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def split_paths(listed: bytes) -> list[str]:
    return [os.fsdecode(path) for path in listed.split(b"\0") if path]

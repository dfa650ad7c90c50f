"""A git repository of Perdure's own, which holds states of a workspace as trees. No user's repository is touched."""

import os
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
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
_LIST = 'exec git ls-files -z --others --modified --exclude-standard --exclude-from="$own.ignore"'
# Git looks into a nested repository only if the index has an entry there.
_OPEN_NESTED = f"git update-index -z --index-info || exit\n{_LIST}"
# Prints the files that are too large, and a last NUL. Then the kilobytes of each of the others.
_MEASURE = """
cat >"$own.changed"
xargs -0 sh -c 'find "$@" -prune -type f -size "+$0c" -print0' "$1" <"$own.changed" 2>/dev/null
printf '\\0'
xargs -0 sh -c 'find "$@" -prune -type f ! -size "+$0c" -exec du -k {} +' "$1" <"$own.changed" 2>/dev/null | cut -f 1
"""
_DROP = "git update-index -z --force-remove --stdin"
_ADD = "git update-index -z --add --remove --replace --stdin || exit\n"
_READABLE = """xargs -0 sh -c 'for each; do [ -r "$each" ] || [ ! -e "$each" ] || printf "%s\\0" "$each"; done' sh"""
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
class GitStore:
    run: Run  # on the machine that has both folders
    folder: str
    workspace: str
    private: tuple[str, ...] = ()  # Perdure's own folders, should they lie in the workspace

    async def snapshot(self) -> Snapshot:
        use = token(10)
        try:
            changed = await self._changed(use)
            left_out = await self._leave_out(use, changed)
        except _TooLarge as error:
            advice = "Leave folders out with a .gitignore, or work in a smaller one."
            reason = f"The workspace is too large for checkpoints: {error}. {advice}"
            await self._sh(_GIVE_UP, use, reason)
            raise CheckpointError(reason) from None

        wanted = [path for path in changed if path not in left_out]
        try:
            tree = await self._sh(_IN_WORKSPACE + _ADD + _FINISH, use, stdin=joined(wanted))
        except CheckpointError:  # git stops at a file that it cannot read
            unreadable = split_paths(await self._sh(_IN_WORKSPACE + _READABLE, use, stdin=joined(map(dotted, wanted))))
            left_out |= {path.removeprefix("./") for path in unreadable}
            await self._sh(_IN_WORKSPACE + _DROP, use, stdin=joined(left_out))
            wanted = [path for path in changed if path not in left_out]
            tree = await self._sh(_IN_WORKSPACE + _ADD + _FINISH, use, stdin=joined(wanted))
        return Snapshot(tree.decode().strip(), sorted(left_out))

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

    async def _tree_of(self, entries: dict[str, Entry | None]) -> str:
        lines = (f"{entry.mode} {entry.blob}\t{path}" for path, entry in entries.items() if entry)
        return (await self._sh(_TREE_OF, token(10), stdin=joined(lines))).decode().strip()

    async def _changed(self, use: str) -> list[str]:
        patterns = [*NEVER_RECORDED, *map(self._pattern_for, self.private)]
        try:
            found = split_paths(
                await self._sh(_IN_WORKSPACE + _BEGIN + _LIST, use, *patterns, timeout=_LISTING_SECONDS)
            )
            for _ in range(_MOST_NESTING):
                nested = [path for path in found if path.endswith("/")]
                if not nested:
                    break
                stand_ins = joined(f"100644 {'1' * 40}\t{folder}.perdure-{use}" for folder in nested)
                listed = self._sh(_IN_WORKSPACE + _OPEN_NESTED, use, stdin=stand_ins, timeout=_LISTING_SECONDS)
                found = split_paths(await listed)
        except SandboxTimeoutError:
            raise _TooLarge(f"listing it takes over {_LISTING_SECONDS} s") from None
        if len(found) > MAX_NEW_FILES:
            raise _TooLarge(f"it has over {MAX_NEW_FILES:,} new files")
        return [path for path in dict.fromkeys(found) if not path.endswith("/")]

    async def _leave_out(self, use: str, changed: list[str]) -> set[str]:
        if not changed:
            return set()
        measured = await self._sh(
            _IN_WORKSPACE + _MEASURE, use, str(MAX_FILE_BYTES), stdin=joined(map(dotted, changed))
        )
        names, _, sizes = measured.rpartition(b"\0")
        if sum(int(size) for size in sizes.split() if size.isdigit()) * 1024 > MAX_NEW_BYTES:
            raise _TooLarge(f"it has over {MAX_NEW_BYTES // 10**9} GB of new files")
        large = {path.removeprefix("./") for path in split_paths(names)}
        if large:
            await self._sh(_IN_WORKSPACE + _DROP, use, stdin=joined(large))
        return large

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


def _entry(mode: str, blob: str) -> Entry | None:
    return Entry(mode, blob) if int(mode) else None


def dotted(path: str) -> str:
    """So that it cannot be taken for an option."""
    return f"./{path}"


def joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def split_paths(listed: bytes) -> list[str]:
    return [os.fsdecode(path) for path in listed.split(b"\0") if path]

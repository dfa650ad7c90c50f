"""The files toolset, continued: listing folders, matching paths and comparing files."""

import posixpath
import re
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from perdure.core.media import is_binary
from perdure.tools import globs, paging, programs
from perdure.tools.builtin.files import read_bytes, readable
from perdure.tools.context import ToolContext
from perdure.tools.editing import patching
from perdure.tools.isolation.parsing import parse_text
from perdure.tools.parsers import changes
from perdure.tools.tool import ToolError, tool

_MOST_ENTRIES = 200_000
_ENTER = '[ -d "$1" ] || { echo "$1 is not a folder." >&2; exit 1; }; cd "$1" || exit\n'
_TREE = rf"""{_ENTER}
depth=$2
walk() {{
    find . -mindepth 1 -maxdepth "$depth" \( "$@" -print -o -name '*' \) \
        \( -name .git -o -name node_modules -o -name .venv -o -name __pycache__ \) -prune
}}
{{ walk -type d | sed 's,$,/,'; walk ! -type d; }} | head -n {_MOST_ENTRIES}
"""
_EVERY_FILE = rf"""{_ENTER}
find . \( -name .git -o -name node_modules -o -name .venv -o -name __pycache__ \) -prune -o \
    -type f -name "$2" -print | head -n {_MOST_ENTRIES}
"""
_INFO = """
[ -e "$1" ] || { echo "There is no file $1." >&2; exit 1; }
echo "path: $1"
ls -ld "$1" | { read -r mode links user group rest; echo "mode: $mode"; echo "owner: $user:$group"; }
echo "modified: $(date -u -r "$1" +%Y-%m-%dT%H:%M:%SZ)"
if [ -d "$1" ]; then echo entries: $(ls -A "$1" | wc -l); echo kilobytes: $(du -sk "$1" | cut -f 1)
elif [ -f "$1" ]; then
    echo bytes: $(wc -c <"$1"); echo lines: $(wc -l <"$1")
    echo sha256: $({ sha256sum || shasum -a 256; } <"$1" 2>/dev/null | cut -d " " -f 1)
fi
"""


@tool("files", "read", sandbox=True)
async def list_tree(
    ctx: ToolContext,
    path: Annotated[str, "The folder."] = ".",
    depth: Annotated[int, Field(ge=1, le=20), "Levels to show."] = 3,
    limit: Annotated[int, Field(ge=1, le=5000), "The most entries."] = 300,
) -> str:
    """Show a directory as a tree of folders and files. Past the limit, the deepest entries are left out."""
    limit = paging.limit_for(ctx, limit)
    found = await _walk(ctx, _TREE, path, str(depth))
    entries = sorted((line.rstrip("/").count("/"), line) for line in found)
    kept = sorted(entries[:limit], key=lambda entry: entry[1].split("/"))
    lines = ["  " * (level - 1) + line.split("/", level)[-1] for level, line in kept]
    if len(entries) > limit:
        lines += paging.footer(
            ctx, limit, f"[{len(entries) - limit:,} more entries. Raise limit, or list a folder below.]"
        )
    return "\n".join(lines) or "The folder is empty."


@tool("files", "read", sandbox=True)
async def glob(
    ctx: ToolContext,
    pattern: Annotated[str, Field(max_length=500), "Such as src/**/*.{ts,tsx}. Only ** crosses folders."],
    path: Annotated[str, "The folder that the pattern starts in."] = ".",
    limit: Annotated[int, Field(ge=1, le=5000), "The most paths."] = 200,
) -> str:
    """List the files whose whole paths match a glob, in order. It skips .git, node_modules and .venv."""
    if pattern.startswith(("/", "~/", "../")):
        before_wildcards = re.split(r"[*?\[{]", pattern)[0]
        fixed = posixpath.dirname(before_wildcards)
        path = posixpath.join(path, fixed)
        pattern = pattern.removeprefix(fixed).lstrip("/")
    choices = [each.removeprefix("./").split("/") for each in globs.alternatives(pattern)]
    file_name = "*"
    if len(choices) == 1:  # `find` can then leave most files out
        file_name = choices[0][-1]
    found = await _walk(ctx, _EVERY_FILE, path, file_name)
    names = sorted(line.removeprefix("./") for line in found)
    matched = [name for name in names if any(_matches(parts, name.split("/")) for parts in choices)]
    if path != ".":
        matched = [posixpath.join(path, name) for name in matched]
    return paging.listed(ctx, matched, paging.limit_for(ctx, limit), "Raise limit, or narrow the pattern.")


async def _walk(ctx: ToolContext, script: str, path: str, argument: str) -> list[str]:
    folder = await readable(ctx, path)
    output = await programs.output(ctx, script, folder, argument)
    found = output.splitlines()
    if len(found) >= _MOST_ENTRIES:
        paging.cut_short(ctx, f"Only the first {_MOST_ENTRIES:,} entries were looked at. Narrow the path.")
    return found


def _matches(pattern: list[str], names: list[str]) -> bool:
    reached = {0}  # how many of the names the pattern so far can stand for
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return len(names) in reached


@tool("files", "read", sandbox=True)
async def file_info(ctx: ToolContext, path: Annotated[str, "A file or folder."]) -> str:
    """Show the size, line count, permissions, time and SHA-256 checksum of a file, or the size of a folder."""
    return await programs.output(ctx, _INFO, await readable(ctx, path))


@tool("files", "read", sandbox=True)
async def diff_files(
    ctx: ToolContext, path: Annotated[str, "The old file."], other: Annotated[str, "The new file."]
) -> str:
    """Compare two text files, as a unified diff."""
    before = await read_bytes(ctx, path)
    after = await read_bytes(ctx, other)
    if before == after:
        return "The files are identical."
    if is_binary(before) or is_binary(after):
        return "The files are binary, and differ."
    diff = await parse_text(ctx.runtime, "the two files", changes.diff, path, before, after)
    if diff == patching.TOO_LARGE:
        raise ToolError("The files are too large to compare: the limit is 1,000,000 characters. Run diff instead.")
    return diff or "They differ only in encoding or line ends."

"""Searches a sandbox's files with find, awk and grep. Git, where there is one, says which files to leave out."""

import posixpath
import shlex
from dataclasses import dataclass

from perdure.tools import globs, paging, programs
from perdure.tools.context import ToolContext
from perdure.tools.risk.paths import PUBLIC_PATH, SECRET_PATH
from perdure.tools.tool import ToolError

_LONGEST_LINE = 400
_LEFT_OUT = "left out: "
_REASONS = {
    "ignored": "Files that git ignores were left out; include_ignored=true searches them.",
    "packages": "node_modules and .venv were left out; include_ignored=true searches them.",
    "secret": "Files that may hold secrets, such as .env, were left out; give one as the path to search it.",
}

# Reads "/FOLDER/" for each repository, followed by what git ignores in it, and then the files, which begin with "./".
_FILTER = r"""
function is_ignored(path,    parts, count, at, above) {
    count = split(path, parts, "/")
    for (at = 1; at < count; at++) { above = above parts[at] "/"; if (above in ignored) return 1 }
    return path in ignored
}
function is_secret(path) { return path ~ secret && path !~ public }
BEGIN {
    root = ENVIRON["search_root"]; secret = ENVIRON["search_secret"]; public = ENVIRON["search_public"]
    name = ENVIRON["search_name"]; only = ENVIRON["search_only"]; except = ENVIRON["search_except"]
    everything = ENVIRON["search_all"] != ""; reads = ENVIRON["search_reads"] != ""
}
/^\// { repository = substr($0, 2); next }
!/^\.\/./ { ignored[repository $0] = 1; next }
!everything && /\/(node_modules|\.venv)$/ { left["packages"] = 1; next }
$0 !~ name || $0 !~ only || (except != "" && $0 ~ except) { next }
reads && is_secret(root substr($0, 2)) { left["secret"] = 1; next }
is_ignored($0) { left["ignored"] = 1; next }
{ print }
END { for (reason in left) print "left out: " reason | "cat >&2" }
"""
# Arguments: the root, the filter, its five settings, and the most lines. A newline in a name travels as \001.
_CANDIDATES = r"""
root=$1 filter=$2 most=$8
export search_root="${root%/}"
export search_name="$3" search_only="$4" search_except="$5" search_all="$6" search_reads="$7"
[ -e "$root" ] || { echo "There is no file or folder $root." >&2; exit 1; }
as_lines() { LC_ALL=C tr '\n\000' '\001\n'; }
ignored_in() {
    printf '/%s/\n' "$1"
    git -C "$1" -c core.fsmonitor=false ls-files -z --others --ignored --exclude-standard --directory | as_lines
}
ignored() {
    command -v git >/dev/null || return 0
    [ -n "$(git rev-parse --show-prefix)" ] && git -c core.fsmonitor=false check-ignore -q . || ignored_in .
    find . -maxdepth 4 \( -name node_modules -o -name .venv \) -prune -o -name .git -prune ! -path ./.git -print |
        head -n 100 | while IFS= read -r found; do ignored_in "${found%/.git}" </dev/null; done
}
listed() {
    if [ -n "$search_all" ]; then find . -name .git -prune -o -type f -print0 | as_lines; return; fi
    ignored 2>/dev/null
    find . \( -name .git -o -name __pycache__ \) -prune -o \
        \( \( -name node_modules -o -name .venv \) -prune -o -type f \) -print0 | as_lines
}
if [ -d "$root" ]; then
    cd "$root" || exit
    candidates() { listed | awk "$filter"; }
else
    candidates() { printf '%s\000' "$root" | as_lines; }
fi
"""
_BY_NAME = _CANDIDATES + r"""candidates | head -n "$most" | LC_ALL=C tr '\001' '\n'"""
# Perl syntax where grep has it, since models write \d. BusyBox and macOS do not.
_BY_CONTENT = (
    f"export search_secret={shlex.quote(SECRET_PATH)} search_public={shlex.quote(PUBLIC_PATH)}"
    + _CANDIDATES
    + r"""flavour=-E; ! echo | grep -P '' >/dev/null 2>&1 || flavour=-P
grep $flavour -e "$9" </dev/null; [ $? -le 1 ] || exit 2
candidates | LC_ALL=C tr '\001\n' '\n\000' | xargs -0 grep -nIs $flavour -e "$9" /dev/null |
    cut -c "${10}" | head -n "$most" """
)


@dataclass(frozen=True)
class Scope:
    """The files that a search looks at."""

    path: str  # as the model gave it
    root: str  # where that really leads
    glob: str
    include_ignored: bool


@dataclass(frozen=True)
class Found:
    lines: list[str]
    left_out: list[str]  # sentences for the model


async def by_name(ctx: ToolContext, scope: Scope, pattern: str, limit: int) -> Found:
    """The paths that match a glob or, if the pattern has no wildcard, that contain it."""
    if set("*?[{") & set(pattern):
        name = globs.as_regex(_from_root(scope, pattern))
    else:
        name = globs.literal(pattern) or "."
    found = await _search(ctx, _BY_NAME, scope, name, limit)
    return Found(sorted(found.lines), found.left_out)


async def by_content(ctx: ToolContext, scope: Scope, pattern: str, limit: int) -> Found:
    """Matches as PATH:LINE:TEXT."""
    columns = "1-" if ctx.in_script else f"1-{5 * _LONGEST_LINE}"  # cut counts bytes
    return await _search(ctx, _BY_CONTENT, scope, ".", limit, pattern, columns)


def shown(ctx: ToolContext, found: Found, limit: int, how: str) -> str:
    """`how` tells how to get what is past the limit."""
    if not found.lines and ctx.in_script:
        ctx.notices += [f"{ctx.call.name} found nothing. {reason}" for reason in found.left_out]
    elif not found.lines:
        return " ".join(["No matches.", *found.left_out])
    lines = paging.shortened(ctx, found.lines[: limit + 1], _LONGEST_LINE, "read_file has the whole line.")
    return paging.listed(ctx, lines, limit, how)


def _from_root(scope: Scope, glob: str) -> str:
    """A glob may repeat the folder that is searched."""
    for folder in (scope.root, posixpath.normpath(scope.path)):
        if glob.startswith(f"{folder}/"):
            return f".{glob.removeprefix(folder)}"
    return glob


async def _search(ctx: ToolContext, script: str, scope: Scope, name: str, limit: int, *grep: str) -> Found:
    glob = globs.as_regex(_from_root(scope, scope.glob.removeprefix("!") or "*"))
    only_and_except = [".", glob] if scope.glob.startswith("!") else [glob, ""]
    switches = ["yes" if is_on else "" for is_on in (scope.include_ignored, bool(grep))]
    arguments = [scope.root, _FILTER, name, *only_and_except, *switches, str(limit), *grep]
    done = await programs.attempt(ctx, f"{script} | head -c {paging.SCRIPT_BYTES + 1}", *arguments)
    paging.check_size(ctx, len(done.stdout))
    remarks = done.stderr.decode(errors="replace").splitlines()
    complaints = [remark for remark in remarks if not remark.startswith(_LEFT_OUT)]
    if complaints and not done.stdout:
        raise ToolError("\n".join(complaints)[:500])
    lines = [_with_root(scope, line.decode(errors="replace")) for line in done.stdout.splitlines()]
    return Found(lines, [sentence for reason, sentence in _REASONS.items() if _LEFT_OUT + reason in remarks])


def _with_root(scope: Scope, line: str) -> str:
    if not line.startswith("./"):
        return line
    return line[2:] if scope.path == "." else f"{scope.root.rstrip('/')}/{line[2:]}"

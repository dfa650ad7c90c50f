"""The git toolset. `directory` is any folder of the repository; paths are relative to it."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from perdure.tools import paging, programs, risk, shell
from perdure.tools.builtin.files import writable
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result, ToolError, tool

# A leading dash would make it an option, and some of git's options write files.
Revision = Annotated[str, Field(pattern=r"^([^-\s].*)?$", max_length=500)]
Paths = Annotated[list[str], Field(max_length=500)]
Directory = Annotated[str, "A folder of the repository. Paths are relative to it."]
_MOST_BYTES = 5_000_000
_GIT = """most=$1; shift
{ git --no-optional-locks -c core.fsmonitor= -c color.ui=never -c core.quotePath=false \\
    -c diff.suppressBlankEmpty=false "$@" </dev/null ||
    echo "git failed." >&2
} | head -c "$most"
"""
_PLAIN = ("--no-ext-diff", "--no-textconv")
# One file's part of a patch: its old name, its new name, and its hunks.
_CHANGES = re.compile(r"^--- (.*)\n\+\+\+ (.*)\n(?:[-+ @\\].*\n?)+", re.M)


async def _read(ctx: ToolContext, directory: str, *arguments: str) -> str:
    """Run a git command that changes nothing. Empty arguments are left out."""
    for argument in arguments:
        if risk.is_secret_path(argument.rpartition(":")[2]):
            await ctx.require_approval(argument, "reads a file that may hold secrets")
    files = await ctx.files()
    folder = await files.locate(directory)
    most = paging.SCRIPT_BYTES if ctx.in_script else _MOST_BYTES
    done = await programs.attempt(ctx, _GIT, str(most + 1), "-C", folder.path, *filter(None, arguments))
    if len(done.stdout) > most:
        paging.cut_short(
            ctx, f"Only the first {most:,} bytes of git's output can be read. Ask for fewer paths or commits."
        )
    if not done.stdout and done.stderr.endswith(b"git failed.\n"):
        raise ToolError(done.stderr.decode(errors="replace").removesuffix("git failed.\n").strip()[:500])
    return done.stdout.decode(errors="replace")


def _without_secret_files(ctx: ToolContext, patch: str, paths: Sequence[str] = ()) -> str:
    """A patch without the lines of files that may hold secrets, unless the call named them and so had to ask."""
    named = [f"/{posixpath.normpath(path)}/" for path in paths if risk.is_secret_path(path)]

    def is_withheld(file: str) -> bool:
        return risk.is_secret_path(file) and not any(name in f"/{file}/" for name in named)

    def shown(changes: re.Match[str]) -> str:
        if any(is_withheld(name.strip('"\t')) for name in changes.groups()):
            return ""
        return changes[0]

    kept = _CHANGES.sub(shown, patch)
    if kept != patch:
        ctx.notices.append(
            "The lines of files that may hold secrets, such as .env, were left out; give one as a path to see it."
        )
    return kept


def _first_lines(ctx: ToolContext, output: str, limit: int, footer: str) -> str:
    """Git was asked for one line more than `limit`, which tells whether there are further ones."""
    lines = output.removesuffix("\n").split("\n")
    if paging.wants_all(ctx) or len(lines) <= limit:
        return output
    return "\n".join([*lines[:limit], *paging.footer(ctx, limit, footer)]) + "\n"


async def _change(ctx: ToolContext, directory: str, *commands: list[str]) -> Result:
    """Run git commands that change the repository. Hooks can take any time, so this is a command that starts once."""
    folder = await writable(ctx, directory)
    line = " && ".join(shlex.join(["git", "-C", folder, *command]) for command in commands)
    outcome = await shell.run(ctx, line, ctx.turn.settings.agent.command_timeout)
    return outcome.result()


@tool("git", "read", sandbox=True)
async def git_status(ctx: ToolContext, directory: Directory = ".") -> str:
    """Show a git repository's branch, and its staged, changed and untracked files."""
    return await _read(ctx, directory, "status", "--short", "--branch")


@tool("git", "read", sandbox=True)
async def git_diff(
    ctx: ToolContext,
    revision: Annotated[Revision, "A commit or range to compare with."] = "",
    staged: Annotated[bool, "Show what is staged, not what is unstaged."] = False,
    paths: Annotated[Paths | None, "Only these files or folders."] = None,
    directory: Directory = ".",
) -> str:
    """Show uncommitted changes in a git repository, or those between commits."""
    arguments = ["diff", *_PLAIN]
    if staged:
        arguments.append("--cached")
    arguments += [revision, "--", *(paths or [])]
    patch = await _read(ctx, directory, *arguments)
    return _without_secret_files(ctx, patch, paths or []) or "No differences."


@tool("git", "read", sandbox=True)
async def git_log(
    ctx: ToolContext,
    revision: Annotated[Revision, "A branch, commit or range; by default HEAD."] = "",
    path: Annotated[str, "Only commits that change this file or folder."] = "",
    containing: Annotated[str, "Only commits that add or remove this text."] = "",
    limit: Annotated[int, Field(ge=1, le=1000), "The most commits."] = 20,
    directory: Directory = ".",
) -> str:
    """List git commits, the latest first."""
    options = ["--date=short", "--format=%h %ad %an: %s"]
    if not paging.wants_all(ctx):
        options.append(f"-n{limit + 1}")
    if containing:
        options.append(f"-S{containing}")
    commits = await _read(ctx, directory, "log", *options, revision, "--", path)
    how = "Raise limit, or give the last of them as the revision."
    return _first_lines(ctx, commits, limit, f"[There are older commits. {how}]") or "No commits."


@tool("git", "read", sandbox=True)
async def git_show(
    ctx: ToolContext,
    revision: Annotated[Revision, "A commit, branch or tag."] = "HEAD",
    path: Annotated[str, "A file to show in place of the changes."] = "",
    directory: Directory = ".",
) -> str:
    """Show a git commit with its changes or, given a path, that file as it was then."""
    if path:
        return await _read(ctx, directory, "show", *_PLAIN, f"{revision or 'HEAD'}:./{path}", "--")
    return _without_secret_files(ctx, await _read(ctx, directory, "show", *_PLAIN, revision, "--"))


@tool("git", "read", sandbox=True)
async def git_blame(
    ctx: ToolContext,
    path: Annotated[str, "A tracked file."],
    offset: Annotated[int, Field(ge=1), "The first line."] = 1,
    limit: Annotated[int, Field(ge=1), "The most lines."] = 200,
    directory: Directory = ".",
) -> str:
    """Show the git commit and author that last changed each line of a file."""
    lines = f"-L{offset},"
    if not paging.wants_all(ctx):
        lines += f"+{limit + 1}"
    blamed = await _read(ctx, directory, "blame", "--no-textconv", "--date=short", lines, "--", path)
    return _first_lines(ctx, blamed, limit, f"[For more, git_blame with offset={offset + limit}.]")


@tool("git", "resume", sandbox=True, timeout=None)
async def git_commit(
    ctx: ToolContext,
    message: Annotated[str, Field(min_length=1, max_length=50_000), "The commit message."],
    paths: Annotated[Paths | None, "Stage and commit only these; by default, what is staged."] = None,
    directory: Directory = ".",
) -> Result:
    """Make a git commit."""
    commit = ["commit", "-m", message, "--"]
    if paths:
        return await _change(ctx, directory, ["add", "--", *paths], [*commit, *paths])
    return await _change(ctx, directory, commit)


@tool("git", "resume", sandbox=True, timeout=None)
async def git_branch(
    ctx: ToolContext,
    name: Annotated[Revision, "The branch to switch to."] = "",
    create: Annotated[bool, "Create it first, at HEAD."] = False,
    directory: Directory = ".",
) -> str | Result:
    """List git branches or, given a name, switch to that branch."""
    if not name:
        return await _read(ctx, directory, "branch", "--all", "-vv") or "No branches."
    if create:
        return await _change(ctx, directory, ["switch", "-c", name])
    return await _change(ctx, directory, ["switch", name])

"""Which risks the confinement and the turn's checkpoint make harmless."""

import os
import posixpath
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from perdure.backends import confinement
from perdure.checkpoints import workspaces
from perdure.checkpoints.git_store import NEVER_RECORDED
from perdure.store import checkpoints
from perdure.tools.context import ToolContext
from perdure.tools.risk.effects import Risk
from perdure.tools.risk.paths import UNKNOWN, is_within

_MADE_BY_A_BUILD = (
    *NEVER_RECORDED,
    *("build", "dist", "target", "out", "bin", "obj", "venv", "tmp", "coverage", "htmlcov", ".next", ".gradle"),
    *("*cache*", "*.egg-info", "*.pyc", "*.o", "*.log", ".DS_Store"),
)


async def remaining_reason(ctx: ToolContext, found: Risk) -> str:
    """Why a confined command must still be approved, or nothing."""
    spec = (await ctx.runner()).sandbox.spec
    if spec.settings.sealed_copy and found.reach != "secret":
        return ""
    if found.reach == "files":
        return await _beyond_the_checkpoint(ctx, found)
    if found.reach == "secret":
        is_harmless = bool(found.paths) and all(
            path != UNKNOWN and confinement.hides(spec, path) for path in found.paths
        )
    elif found.reach == "remote":
        is_harmless = not spec.settings.network
    else:
        is_harmless = found.reach in ("machine", "perdure")
    return "" if is_harmless else found.reason


async def _beyond_the_checkpoint(ctx: ToolContext, found: Risk) -> str:
    """It holds the workspace's files, but neither a repository nor the folders that the user named."""
    runner = await ctx.runner()
    workspace = runner.place.workspace
    named = [str(folder) for folder in confinement.named_folders(runner.sandbox.spec)]
    for path in found.paths:
        if path == UNKNOWN or ".git" in PurePosixPath(path).parts or path.endswith("/.*"):
            return found.reason
        if found.removes and any(is_within(folder, path) for folder in (workspace, *named)):
            return found.reason
        if any(is_within(path, folder) for folder in named) and not is_within(path, workspace):
            return found.reason
    if not await ctx.before_change():
        return found.reason
    inside = [posixpath.relpath(path, workspace) for path in found.paths if is_within(path, workspace)]
    if found.removes and inside and (lost := await _unrecorded(ctx, inside)):
        return f"removes {lost}, which no checkpoint holds"
    return ""


async def _unrecorded(ctx: ToolContext, removed: list[str]) -> str:
    """Something of the user's among these paths: it is older than the session, and no build makes it again."""
    runner = await ctx.runner()
    checkpoint = await checkpoints.find_open(ctx.runtime.db, ctx.turn.root_id)
    large = [path for path in checkpoint.left_out if _is_among(path, removed)] if checkpoint else []
    ignored = await (await workspaces.of(runner)).store.ignored_among(removed)
    for path in (*large, *ignored, *(f"{each}/.git" for each in removed)):
        if any(fnmatchcase(part, pattern) for part in path.split("/") for pattern in _MADE_BY_A_BUILD):
            continue
        with suppress(OSError):
            if os.lstat(f"{runner.place.workspace}/{path}").st_mtime < ctx.session.created_at.timestamp():
                return path
    return ""


def _is_among(path: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*") for pattern in patterns)

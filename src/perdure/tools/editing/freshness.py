"""Keeps the model from replacing a file that has changed since it last read or wrote it."""

import hashlib
import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from perdure.backends.sandbox import SandboxError, SandboxUnavailableError
from perdure.store import calls, seen_files
from perdure.tools.context import ToolContext
from perdure.tools.tool import ToolError

_MOST_FOLLOWED = 20  # files, through one command


def digest(content: bytes | None) -> str:
    if content is None:
        return seen_files.ABSENT
    return hashlib.sha256(content).hexdigest()


async def note_read(ctx: ToolContext, path: str, content: bytes | None, whole: bool) -> None:
    """Record that a file was read. What a script reads does not count as shown to the model."""
    shown = whole and not ctx.in_script
    await seen_files.record_read(ctx.runtime.db, ctx.session.id, path, digest(content), shown)


async def note_change(ctx: ToolContext, path: str, before: bytes | None, after: bytes | None) -> None:
    await seen_files.record_change(ctx.runtime.db, ctx.session.id, path, digest(before), digest(after))


async def require_seen(ctx: ToolContext, path: str, content: bytes | None) -> None:
    """Call before `content` is replaced or deleted. A file that the session has never looked at passes."""
    db = ctx.runtime.db
    current = digest(content)
    if content is None or await seen_files.digest_of(db, ctx.session.id, path) in (None, current):
        return
    if ctx.call.parent_id:
        earlier = await calls.made_by(db, ctx.call.parent_id)
        if any(call.details.get("sha256") == current and call.details.get("path") == path for call in earlier):
            return
    await seen_files.mark_told(db, ctx.session.id, path)
    raise changed_meanwhile(path)


def changed_meanwhile(path: str) -> ToolError:
    return ToolError(
        f"{path} has changed since you last read or wrote it: the user or a program edited it. Nothing was done. "
        "Read it again with read_file, then make your change so that it keeps theirs."
    )


@asynccontextmanager
async def own_changes(ctx: ToolContext, paths: list[str]) -> AsyncIterator[None]:
    """Around a command of the model's that says it writes to `paths`. The model knows what it did to them."""
    known = await _known_before(ctx, paths)
    yield
    for path, before in known.items():
        if (after := await _digest_now(ctx, path)) is not None:
            await seen_files.record_change(ctx.runtime.db, ctx.session.id, path, before, after)


async def _known_before(ctx: ToolContext, paths: list[str]) -> dict[str, str]:
    """Those files that were as the model knew them when the command first started."""
    if not paths:
        return {}
    names = [posixpath.basename(path) for path in paths]
    seen = await seen_files.named(ctx.runtime.db, ctx.session.id, names, _MOST_FOLLOWED)
    if not seen:
        return {}
    unchanged = {path: known for path, known in seen.items() if await _digest_now(ctx, path) == known}
    return dict(await ctx.remember("unchanged_files", unchanged))


async def _digest_now(ctx: ToolContext, path: str) -> str | None:
    """None if the file cannot be read, which is no reason to fail the command."""
    try:
        files = await ctx.files()
        return digest(await files.read(path))
    except SandboxUnavailableError:
        raise
    except SandboxError:
        return None

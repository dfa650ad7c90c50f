"""Stops and removes sandboxes. Whoever calls `stop` or `remove` holds the sandbox's row."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from perdure.backends.registry import KINDS
from perdure.backends.runner import Runner
from perdure.backends.sandbox import Sandbox, SandboxError, SandboxUnavailableError
from perdure.core.errors import UnavailableError, UsageError
from perdure.runtime.process import Runtime
from perdure.sandboxes.starting import sandbox_of
from perdure.store import commands
from perdure.store import sandboxes as records
from perdure.store.database import Row

_LONGEST_SECONDS = 600


async def stop(runtime: Runtime, row: Row) -> None:
    async def hibernate(sandbox: Sandbox) -> None:
        # Stored before the sandbox ends, so that a crash in between loses no files.
        if (saved := await sandbox.save()) != row["saved"]:
            await records.change(runtime.db, row["id"], saved=saved)
        await sandbox.hibernate()
        if saved != row["saved"]:
            with suppress(SandboxError):  # it expires by itself
                await sandbox.discard(row["saved"])

    await _change(runtime, row, hibernate, "stopped")


async def remove(runtime: Runtime, row: Row) -> None:
    await _change(runtime, row, lambda sandbox: sandbox.destroy(), "removed")


async def forget(runtime: Runtime, row: Row) -> None:
    """Give up on a sandbox whose machine or account is gone."""
    for command in await records.running_commands(runtime.db, row["id"]):
        await commands.finish(runtime.db, command["id"], "lost", None)
    await records.release(runtime.db, row["id"], "removed")


async def _change(runtime: Runtime, row: Row, act: Callable[[Sandbox], Awaitable[None]], outcome: str) -> None:
    async def renew() -> None:
        while True:
            await asyncio.sleep(records.HOLD_SECONDS / 5)
            with suppress(UnavailableError):
                await records.renew(runtime.db, row["id"])

    renewing = asyncio.create_task(renew())
    try:
        async with asyncio.timeout(_LONGEST_SECONDS):
            sandbox = await sandbox_of(runtime, row)
            await _cancel_commands(runtime, sandbox)
            await act(sandbox)
    except Exception as error:
        if not _never_made(row, error):
            await records.fail(runtime.db, row["id"], runtime.secrets.redact(str(error) or type(error).__name__)[:500])
            raise
    finally:
        renewing.cancel()
    await records.release(runtime.db, row["id"], outcome)


def _never_made(row: Row, error: Exception) -> bool:
    """Whatever kept a sandbox from ever starting, such as a wrong key, would also keep its row for ever."""
    may_be_running = isinstance(error, SandboxUnavailableError) and KINDS[row["settings"]["kind"]].paid
    return not row["instance"] and isinstance(error, SandboxError | UsageError) and not may_be_running


async def _cancel_commands(runtime: Runtime, sandbox: Sandbox) -> None:
    """There are some only if the user insisted, so no turn is started to report their end."""
    for command in await records.running_commands(runtime.db, sandbox.spec.name):
        with suppress(SandboxError):
            await Runner(sandbox, await sandbox.start(), command["session_id"]).cancel(commands.claim_of(command))
        await commands.finish(runtime.db, command["id"], "cancelled", None)

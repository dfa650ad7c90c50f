"""Stops and removes sandboxes. Whoever calls `stop` or `remove` holds the sandbox's row."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from perdure.backends.runner import Runner
from perdure.backends.sandbox import Sandbox, SandboxError
from perdure.core.errors import UnavailableError
from perdure.store import commands
from perdure.store import sandboxes as records
from perdure.store.database import Row
from perdure.tools.runtime import Runtime
from perdure.tools.sandboxes import sandbox_of

_LONGEST_SECONDS = 600


async def stop(runtime: Runtime, row: Row) -> None:
    async with _holding(runtime, row, "stopped") as sandbox:
        # Stored before the sandbox ends, so that a crash in between loses no files.
        if (saved := await sandbox.save()) != row["saved"]:
            await records.change(runtime.db, row["id"], saved=saved)
        await sandbox.hibernate()
        if saved != row["saved"]:
            with suppress(SandboxError):  # it expires by itself
                await sandbox.discard(row["saved"])


async def remove(runtime: Runtime, row: Row) -> None:
    async with _holding(runtime, row, "removed") as sandbox:
        await sandbox.destroy()


@asynccontextmanager
async def _holding(runtime: Runtime, row: Row, outcome: str) -> AsyncIterator[Sandbox]:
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
            yield sandbox
    except Exception as error:
        await records.fail(runtime.db, row["id"], runtime.secrets.redact(str(error) or type(error).__name__)[:500])
        raise
    else:
        await records.release(runtime.db, row["id"], outcome)
    finally:
        renewing.cancel()


async def _cancel_commands(runtime: Runtime, sandbox: Sandbox) -> None:
    """There are some only if the user insisted, so no turn is started to report their end."""
    for command in await records.running_commands(runtime.db, sandbox.spec.name):
        with suppress(SandboxError):
            await Runner(sandbox, await sandbox.start(), command["session_id"]).cancel(command["id"])
        await commands.finish(runtime.db, command["id"], "cancelled", None)


async def forget(runtime: Runtime, row: Row) -> None:
    """Give up on a sandbox whose machine or account is gone."""
    for command in await records.running_commands(runtime.db, row["id"]):
        await commands.finish(runtime.db, command["id"], "lost", None)
    await records.release(runtime.db, row["id"], "removed")

"""Stops, removes and tidies sandboxes. The request goes into the sandbox's row, and a workflow then fulfils it."""

import asyncio
import logging
from contextlib import suppress

from perdure.backends.registry import KINDS
from perdure.backends.runner import Runner
from perdure.backends.sandbox import Sandbox, SandboxError, SandboxUnavailableError
from perdure.core.errors import ConflictError, PerdureError, UsageError, error_for
from perdure.runtime.process import Runtime
from perdure.sandboxes.starting import sandbox_of
from perdure.schemas.sandboxes import SandboxState
from perdure.store import commands
from perdure.store import sandboxes as records
from perdure.store.sandboxes import Request, SandboxRecord

log = logging.getLogger(__name__)

_LONGEST_SECONDS = 600
_RENEWAL_SECONDS = 30
_TIDY_SECONDS = 60
_AT_ONCE = 16
_CUT_AT_ONCE = 200


async def reachable(runtime: Runtime, owner: str, reference: str) -> SandboxRecord:
    record = await records.get(runtime.db, owner, reference)
    if record.host not in ("", runtime.host):
        raise ConflictError(f"The sandbox {record.id} is on {record.host}. Run this command there.")
    return record


async def request_and_wait(runtime: Runtime, owner: str, reference: str, wanted: Request, force: bool) -> SandboxRecord:
    while True:
        record = await reachable(runtime, owner, reference)
        if record.busy and not force:
            raise ConflictError(f"A turn or a command is running in {record.id}. Wait for it, or use --force.")
        if await records.request(runtime.db, record.id, wanted, force):
            break
        await asyncio.sleep(0.2)

    while (latest := await records.find(runtime.db, record.id)) and latest.requested:
        await asyncio.sleep(0.1)
    if latest and latest.error:
        raise error_for(latest.error_code, latest.error)
    return record.model_copy(update={"state": _outcome(wanted), "error": "", "busy": False})


async def forget(runtime: Runtime, owner: str, reference: str) -> SandboxRecord:
    """Give up on a sandbox whose machine or account is gone."""
    record = await records.get(runtime.db, owner, reference)
    for command in await commands.in_sandbox(runtime.db, record.id):
        await commands.finish(runtime.db, command.id, "lost", None)
    await records.fulfil(runtime.db, record.id, "removed")
    return record.model_copy(update={"state": "removed", "error": ""})


async def request_due(runtime: Runtime) -> None:
    """Ask for the idle ones to be stopped, and for the abandoned ones to be removed, and for others to be tidied."""
    await records.request_due(runtime.db, runtime.host, _AT_ONCE)
    await records.request_tidying(runtime.db, runtime.host, _AT_ONCE)


async def host_of(runtime: Runtime, name: str) -> str:
    record = await records.find(runtime.db, name)
    return record.host if record else ""


async def fulfil_request(runtime: Runtime, name: str) -> bool:
    """Returns whether it worked. The cause of a failure goes into the row."""
    record = await records.find(runtime.db, name)
    if not record or not record.requested:
        return True
    if record.requested == "tidy":
        return await _tidy(runtime, record)
    try:
        async with asyncio.timeout(_LONGEST_SECONDS):
            sandbox = await sandbox_of(runtime, record)
            await _cancel_commands(runtime, sandbox)
            if record.requested == "stop":
                await _hibernate(runtime, sandbox, record)
            else:
                await sandbox.destroy()
    except Exception as error:
        if not _never_made(record, error):
            _log_failure(record, error)
            await records.fail(runtime.db, name, error)
            return False
    await records.fulfil(runtime.db, name, _outcome(record.requested))
    return True


async def _tidy(runtime: Runtime, record: SandboxRecord) -> bool:
    """Turns wait for it, and can do without it. So it is not tried again before its next occasion."""
    large = (await commands.to_cut_in_sandbox(runtime.db, record.id))[:_CUT_AT_ONCE]
    needed = await commands.untold_in_sandbox(runtime.db, record.id)
    is_tidy = True
    try:
        async with asyncio.timeout(_TIDY_SECONDS):
            sandbox = await sandbox_of(runtime, record)
            runner = Runner(sandbox, await sandbox.start(), record.session_id)
            claims = ([command.claim for command in large], [command.claim for command in needed])
            await runner.tidy(*claims)
            if sandbox.confined:
                await (await runner.outside()).tidy(*claims)
    except Exception as error:
        _log_failure(record, error)
        is_tidy = False
    await commands.mark_large(runtime.db, [command.id for command in large], False)
    await records.mark_tidied(runtime.db, record.id)
    return is_tidy


def _outcome(wanted: Request) -> SandboxState:
    return "stopped" if wanted == "stop" else "removed"


async def _hibernate(runtime: Runtime, sandbox: Sandbox, record: SandboxRecord) -> None:
    saved = await sandbox.save()
    is_new = saved != record.saved
    if is_new:  # stored before the sandbox ends, so that a crash in between loses no files
        await records.change(runtime.db, record.id, saved=saved)
    await sandbox.hibernate()
    if is_new:
        with suppress(SandboxError):  # it expires by itself
            await sandbox.discard(record.saved)


def _never_made(record: SandboxRecord, error: Exception) -> bool:
    """Whatever kept a sandbox from ever starting, such as a wrong key, would also keep its row for ever."""
    may_be_running = isinstance(error, SandboxUnavailableError) and KINDS[record.settings.kind].paid
    return not record.instance and isinstance(error, SandboxError | UsageError) and not may_be_running


async def _cancel_commands(runtime: Runtime, sandbox: Sandbox) -> None:
    """There are some only if the user insisted, so no turn is started to report their end."""
    for command in await commands.in_sandbox(runtime.db, sandbox.spec.name):
        with suppress(SandboxError):
            runner = await Runner(sandbox, await sandbox.start(), command.session_id).holding(command.instance)
            await runner.cancel(command.claim)
        await commands.finish(runtime.db, command.id, "cancelled", None)


async def paid_and_awake(runtime: Runtime) -> list[SandboxRecord]:
    return await records.awake(runtime.db, [name for name, kind in KINDS.items() if kind.paid])


async def keep_awake(runtime: Runtime) -> int:
    """Put off the providers' own timers, and return how many sandboxes have one."""

    async def renew(record: SandboxRecord) -> None:
        try:
            async with asyncio.timeout(_RENEWAL_SECONDS):
                sandbox = await sandbox_of(runtime, record)
                await sandbox.keep_awake()
        except Exception as error:
            _log_failure(record, error)

    awake = await paid_and_awake(runtime)
    await asyncio.gather(*map(renew, awake))
    return len(awake)


def _log_failure(record: SandboxRecord, error: Exception) -> None:
    log.warning("Sandbox %s: %s", record.id, error, exc_info=not isinstance(error, PerdureError))

"""Finds and starts a session's sandbox, and keeps its row."""

import asyncio
import hashlib
import re

from cachetools import LRUCache

from perdure.backends.confined_runner import ConfinedRunner
from perdure.backends.local_runner import LocalRunner
from perdure.backends.registry import KINDS, load, sandbox_for
from perdure.backends.runner import Runner
from perdure.backends.sandbox import Sandbox, SandboxError, SandboxHandle, SandboxSpec, SandboxUnavailableError
from perdure.core.settings.backends import BackendSettings, LocalBackend
from perdure.infra import bubblewrap, programs
from perdure.runtime.process import Runtime
from perdure.store import sandboxes as records
from perdure.store.sandboxes import SandboxRecord
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord

_REMEMBERED_TURNS = 1000
_LONGEST_NAME = 48  # providers allow 63, and Perdure adds a prefix
_RESTORED = (
    "The sandbox stopped by itself and was restored. Its processes are gone, and recent changes to files may be too."
)


def host_bound(turn: TurnRecord) -> bool:
    return KINDS[turn.settings.backend(turn.backend).kind].host_bound


def is_at_hand(runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> bool:
    """Whether this worker can use the sandbox at once, so that a local activity may be interrupted in it harmlessly."""
    return turn.settings.backend(turn.backend).kind == "local" and session.host == runtime.host


def is_paid(turn: TurnRecord) -> bool:
    return KINDS[turn.settings.backend(turn.backend).kind].paid


def name_of(turn: TurnRecord, session: SessionRecord) -> str:
    return name_on(turn.backend, turn.settings.backend(turn.backend), session)


def name_on(backend: str, settings: BackendSettings, session: SessionRecord) -> str:
    """Pointing a backend's name at another kind or machine gives the session another sandbox."""
    name = f"{session.sandbox}-{backend}"
    place = [name, settings.kind, *(getattr(settings, part, "") for part in ("host", "port", "user", "app"))]
    if isinstance(settings, LocalBackend) and settings.confine:
        place += ["confined", settings.network]
    elif backend == settings.kind == "local" and re.fullmatch(r"[a-z0-9-]+", name):
        return name
    mark = hashlib.sha256(repr(place).encode()).hexdigest()[:6]
    return f"{re.sub(r'[^a-z0-9-]', '-', name.lower())[: _LONGEST_NAME - 7]}-{mark}"


async def sandbox_of(runtime: Runtime, record: SandboxRecord) -> Sandbox:
    await load(record.settings.kind)
    spec = SandboxSpec(
        record.id,
        record.owner,
        record.backend,
        record.settings,
        record.directory,
        runtime.home,
        runtime.secrets,
        record.saved,
        bubblewrap.find,
        private=(programs.system_folder() / "homes",),
    )
    return sandbox_for(spec)


async def register(
    runtime: Runtime, name: str, owner: str, backend: str, settings: BackendSettings, session: str, directory: str
) -> SandboxRecord:
    """Note a use of a sandbox. The row comes before the sandbox, so that a crash leaves none that is not known."""
    host = runtime.host if KINDS[settings.kind].host_bound else ""
    place = {"id": name, "owner": owner, "backend": backend, "session_id": session, "directory": directory}
    while True:
        record = await records.use(runtime.db, host=host, settings=settings, **place)
        if not record.requested:
            return record
        await asyncio.sleep(0.2)  # it is being stopped, removed or tidied


async def wake(runtime: Runtime, record: SandboxRecord) -> tuple[Sandbox, SandboxHandle, SandboxRecord]:
    """Start a registered sandbox. The row that comes back says what, if anything, was lost."""
    sandbox = await sandbox_of(runtime, record)
    try:
        place = await sandbox.start()
    except SandboxUnavailableError as error:
        if record.instance:
            raise
        raise SandboxError(str(error)) from error  # never reached, so nothing in it is worth waiting for
    disk = place.disk or place.instance
    if (record.instance, record.state) != (place.instance, "awake"):
        loss = ""
        if record.disk and record.disk != disk:
            why = "removed" if record.was == "removed" else "lost"
            loss = f"The sandbox was {why}, and this is a new one. {sandbox.loses}"
        elif record.instance not in ("", place.instance) and record.was != "stopped":
            loss = _RESTORED
        record = await records.started(runtime.db, record.id, place.instance, disk, place.saved or record.saved, loss)
    return sandbox, place, record


def _local_runners(_: Runtime) -> LRUCache[str, SandboxSpec]:
    return LRUCache(_REMEMBERED_TURNS)


async def open_runner(runtime: Runtime, turn: TurnRecord, session: SessionRecord, notices: list[str]) -> Runner:
    """Start or wake the sandbox. Whatever the model should know about it is appended to `notices`."""
    # A local sandbox has nothing to stop, so its row is written once a turn and its calls cost no SQL.
    known = runtime.shared(_local_runners)
    if spec := known.get(turn.id):
        sandbox = sandbox_for(spec)
        runner_class = ConfinedRunner if sandbox.confined else LocalRunner
        return runner_class(sandbox, await sandbox.start(), session.id)
    settings = turn.settings.backend(turn.backend)
    name = name_of(turn, session)
    record = await register(runtime, name, turn.owner, turn.backend, settings, session.sandbox, session.directory)
    sandbox, place, record = await wake(runtime, record)
    if record.lost_at and record.loss and session.id not in record.told and session.created_at < record.lost_at:
        notices.append(record.loss)
    elif settings.kind == "local":
        known[turn.id] = sandbox.spec
    if sandbox.confined:
        return ConfinedRunner(sandbox, place, session.id)
    return Runner(sandbox, place, session.id)

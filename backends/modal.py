"""Modal sandboxes. One cannot be paused, so it hibernates as a snapshot of its files and wakes as a new one."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import modal
from modal import exception as failures

from perdure.backends.cloud import INPUT_PIECE_BYTES, STATE, too_slow
from perdure.backends.sandbox import IDLE, Completed, Sandbox, SandboxError, SandboxHandle, SandboxUnavailableError

_LIFETIME_SECONDS = 24 * 3600  # the most that Modal allows; its default is 300
_SNAPSHOT_SECONDS = 540
_PASSING = (
    failures.ConnectionError,
    failures.ServiceError,
    failures.InternalError,
    failures.ConflictError,
    failures.ResourceExhaustedError,
    failures.TimeoutError,
    failures.SandboxTerminatedError,
    failures.ClientClosed,
    OSError,
)
_CLIENTS: dict[tuple[str, str], modal.Client] = {}
_HANDLES: dict[str, modal.Sandbox] = {}  # each keeps a connection to its sandbox


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except _PASSING as error:
        raise SandboxUnavailableError(f"Modal is not answering as it should: {error}") from error
    except failures.Error as error:
        raise SandboxError(f"Modal refused: {error}") from error


class ModalSandbox(Sandbox):
    _box: modal.Sandbox

    async def start(self) -> SandboxHandle:
        with _errors():
            self._box = await self._find() or await self._create()
        handle = await self.settle(self.spec.settings.workspace, STATE)
        # A sandbox made from an old snapshot lacks the claims of later commands.
        return replace(handle, instance=self._box.object_id, disk=handle.instance)

    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        with _errors():
            try:
                process = await self._box.exec.aio(*argv, text=False, timeout=math.ceil(timeout))

                async def send() -> None:
                    for start in range(0, len(stdin), INPUT_PIECE_BYTES):
                        if start:
                            await process.stdin.drain.aio()
                        process.stdin.write(stdin[start : start + INPUT_PIECE_BYTES])
                    process.stdin.write_eof()
                    with suppress(failures.ConflictError):  # the command ended without reading it all
                        await process.stdin.drain.aio()

                stdout, stderr, _ = await asyncio.gather(process.stdout.read.aio(), process.stderr.read.aio(), send())
                code = await process.wait.aio()
            except failures.NotFoundError as error:
                raise SandboxUnavailableError("The Modal sandbox stopped.") from error
        if code < 0:
            raise too_slow(timeout)
        return Completed(code, stdout, stderr)

    async def keep_awake(self) -> None:
        with _errors():
            if box := await self._find():
                self._box = box
                await self.run(["true"])

    async def save(self) -> str:
        with _errors():
            box = await self._find()
            if not box:
                return self.spec.saved
            # It expires by itself a day after Perdure would have removed it.
            lifetime = math.ceil(self.spec.settings.keep_days + 1) * 86_400
            snapshot = await box.snapshot_filesystem.aio(_SNAPSHOT_SECONDS, ttl=lifetime)
            return snapshot.object_id

    async def discard(self, saved: str) -> None:
        with _errors(), suppress(failures.NotFoundError):
            if saved:
                await modal.Image.objects.delete.aio(saved, client=await self._client())

    async def hibernate(self) -> None:
        with _errors():
            if box := await self._find():
                await box.terminate.aio(wait=True)
            await self._let_go()

    async def destroy(self) -> None:
        await self.hibernate()
        await self.discard(self.spec.saved)

    async def _client(self) -> modal.Client:
        if not self.spec.secrets.get("MODAL_TOKEN_ID"):
            with suppress(failures.AuthError):
                return await modal.Client.from_env.aio()  # what `modal setup` stored
        keys = self.spec.key("MODAL_TOKEN_ID"), self.spec.key("MODAL_TOKEN_SECRET")
        if keys not in _CLIENTS:
            _CLIENTS[keys] = await modal.Client.from_credentials.aio(*keys)
        return _CLIENTS[keys]

    async def _find(self) -> modal.Sandbox | None:
        try:
            found = await modal.Sandbox.from_name.aio(self.spec.settings.app, self._name, client=await self._client())
        except failures.NotFoundError:
            await self._let_go()
            return None
        known = _HANDLES.get(self._name)
        if known and known.object_id != found.object_id:
            await self._let_go()
        return _HANDLES.setdefault(self._name, found)

    async def _let_go(self) -> None:
        if handle := _HANDLES.pop(self._name, None):
            await handle.detach.aio()  # type: ignore[no-untyped-call]

    async def _create(self) -> modal.Sandbox:
        settings = self.spec.settings
        client = await self._client()
        app = await modal.App.lookup.aio(settings.app, client=client, create_if_missing=True)
        image = modal.Image.from_registry(settings.image).entrypoint([])  # or the command would be its arguments
        if self.spec.saved:
            with suppress(failures.NotFoundError):  # it has expired
                image = await modal.Image.from_id(self.spec.saved, client).build.aio(app)
        with suppress(failures.AlreadyExistsError):  # a sub-agent was quicker
            created = await modal.Sandbox.create.aio(
                *("sh", "-c", IDLE),
                app=app,
                name=self._name,
                image=image,
                timeout=_LIFETIME_SECONDS,
                idle_timeout=settings.unattended_minutes * 60,
                gpu=settings.gpu or None,
                cpu=settings.cpus,
                memory=settings.memory_mb,
                block_network=not settings.network,
                client=client,
            )
            return _HANDLES.setdefault(self._name, created)
        found = await self._find()
        if not found:
            raise SandboxUnavailableError("The Modal sandbox is still starting.")
        return found

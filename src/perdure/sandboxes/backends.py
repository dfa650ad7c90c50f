"""The backends in config.toml: listing them, trying one, and trusting an SSH host."""

import time
from contextlib import suppress

from perdure.backends.files import Files
from perdure.backends.local import in_thread
from perdure.backends.runner import A_MOMENT, Runner
from perdure.backends.sandbox import SandboxError, SandboxSpec
from perdure.core import settings as config
from perdure.core.errors import ConflictError, PerdureError, UsageError
from perdure.core.ids import token
from perdure.runtime.process import Runtime
from perdure.sandboxes import starting, stopping
from perdure.schemas.sandboxes import Backend, BackendTrial, HostKey

_EVERY_BYTE = bytes(range(256))
_TRIAL_SECONDS = 60


def listed(runtime: Runtime) -> list[Backend]:
    settings = config.load(runtime.home)
    backends = []
    for name in dict.fromkeys(["local", *settings.backends]):
        backend = settings.backend(name)
        place = getattr(backend, "host", "") or getattr(backend, "image", "")
        backends.append(Backend(name=name, kind=backend.kind, default=name == settings.agent.backend, place=place))
    return backends


async def try_out(runtime: Runtime, owner: str, name: str) -> BackendTrial:
    began = time.monotonic()
    settings = config.load(runtime.home).backend(name)
    label = f"test-{token(8)}"
    directory = str(runtime.home.folder(f"workspaces/{owner}"))
    record = await starting.register(runtime, label, owner, name, settings, label, directory)
    ok = False
    try:
        sandbox, place, _ = await starting.wake(runtime, record)
        detail = await _exercise(Runner(sandbox, place, label))
        ok = True
    except PerdureError as error:
        detail = str(error)
    finally:
        with suppress(PerdureError):  # its row stays, and it is tried again
            await stopping.request_and_wait(runtime, owner, label, "remove", force=True)
    return BackendTrial(name=name, kind=settings.kind, ok=ok, detail=detail, seconds=round(time.monotonic() - began, 1))


async def _exercise(runner: Runner) -> str:
    deadline = time.monotonic() + _TRIAL_SECONDS
    progress = await runner.start("trial", 'echo "$(uname -sm), $0, in $PWD"', {})
    while not progress.over and time.monotonic() < deadline:
        progress = await runner.poll("trial", wait=A_MOMENT)
    output = progress.output.decode(errors="replace").strip()
    if progress.exit_code != 0:
        raise SandboxError(f"The trial command did not succeed ({progress.state}): {output}")

    files = Files(runner)
    path = f"{runner.place.state}/trial"
    await files.write(path, _EVERY_BYTE)
    if await files.read(path) != _EVERY_BYTE:
        raise SandboxError("A file did not come back as it was written.")
    return output


async def trust_host(runtime: Runtime, owner: str, name: str, fingerprint: str) -> HostKey:
    from perdure.backends import ssh_route

    settings = config.load(runtime.home).backend(name)
    if settings.kind != "ssh":
        raise UsageError(f"The backend {name} is of kind {settings.kind}. Only SSH hosts have keys to trust.")
    spec = SandboxSpec("", owner, name, settings, "", runtime.home, runtime.secrets)
    try:
        for client in reversed(await in_thread(ssh_route.connect, ssh_route.route(settings, spec.home), spec)):
            client.close()
    except ssh_route.UnknownHostError as unknown:
        if fingerprint not in ("", unknown.fingerprint):
            raise ConflictError(
                f"{unknown.hop.label} presents {unknown.fingerprint}, not that fingerprint. Nothing was trusted."
            ) from None
        if fingerprint:
            unknown.trust()
        return HostKey(host=unknown.hop.label, fingerprint=unknown.fingerprint, trusted=bool(fingerprint))
    return HostKey(host=settings.host, fingerprint=None, trusted=True)

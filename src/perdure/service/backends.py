"""The backends in config.toml: listing them, trying one, and trusting an SSH host."""

import time
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from perdure import sandboxes
from perdure.backends.files import Files
from perdure.backends.local import in_thread
from perdure.backends.runner import A_MOMENT, Runner
from perdure.backends.sandbox import SandboxError, SandboxSpec
from perdure.core import settings as config
from perdure.core.errors import ConflictError, PerdureError, UsageError
from perdure.core.ids import token
from perdure.sandboxes import stopping
from perdure.service.routing import Caller, route
from perdure.store import sandboxes as records

_EVERY_BYTE = bytes(range(256))
_TRIAL_SECONDS = 60


@route("GET", "/v1/backends")
async def backends(caller: Caller) -> list[dict[str, Any]]:
    """Where commands can run."""
    settings = config.load(caller.runtime.home)
    named = {name: settings.backend(name) for name in ("local", *settings.backends)}
    return [
        {
            "name": name,
            "kind": each.kind,
            "default": name == settings.agent.backend,
            "place": getattr(each, "host", "") or getattr(each, "image", ""),
        }
        for name, each in named.items()
    ]


@route("POST", "/v1/backends/{name}/test")
async def trial(caller: Caller, name: str) -> dict[str, Any]:
    """Make a sandbox, run a command and write a file in it, and remove it."""
    runtime = caller.runtime
    began = time.monotonic()
    settings = config.load(runtime.home).backend(name)
    label = f"test-{token(8)}"
    directory = str(runtime.home.folder(f"workspaces/{caller.owner}"))
    row = await sandboxes.register(runtime, label, caller.owner, name, settings, label, directory)
    try:
        sandbox, place, _ = await sandboxes.wake(runtime, row)
        outcome = {"ok": True, "detail": await _exercise(Runner(sandbox, place, label))}
    except PerdureError as error:
        outcome = {"ok": False, "detail": runtime.secrets.redact(str(error))}
    finally:
        if held := await records.hold(caller.db, label, force=True):
            with suppress(PerdureError):  # its row stays, and it is tried again
                await stopping.remove(runtime, held)
    return {"name": name, "kind": settings.kind, **outcome, "seconds": round(time.monotonic() - began, 1)}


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


class Trust(BaseModel):
    fingerprint: str = ""


@route("POST", "/v1/backends/{name}/trust")
async def trust(caller: Caller, name: str, body: Trust) -> dict[str, Any]:
    """The first unknown host key on the way to an SSH backend. Given its fingerprint, it is added to known_hosts."""
    from perdure.backends import ssh_route

    runtime = caller.runtime
    settings = config.load(runtime.home).backend(name)
    if settings.kind != "ssh":
        raise UsageError(f"The backend {name} is of kind {settings.kind}. Only SSH hosts have keys to trust.")
    spec = SandboxSpec("", caller.owner, name, settings, "", runtime.home, runtime.secrets)
    try:
        for client in reversed(await in_thread(ssh_route.connect, ssh_route.route(settings, spec.home), spec)):
            client.close()
    except ssh_route.UnknownHostError as unknown:
        if body.fingerprint not in ("", unknown.fingerprint):
            raise ConflictError(
                f"{unknown.hop.label} presents {unknown.fingerprint}, not that fingerprint. Nothing was trusted."
            ) from None
        if body.fingerprint:
            unknown.trust()
        return {"host": unknown.hop.label, "fingerprint": unknown.fingerprint, "trusted": bool(body.fingerprint)}
    return {"host": settings.host, "fingerprint": None, "trusted": True}

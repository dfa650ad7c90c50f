"""The backends in config.toml."""

from perdure.sandboxes import backends as configured
from perdure.schemas.sandboxes import Backend, BackendTrial, HostKey, HostKeyTrust
from perdure.service.parameters import Caller
from perdure.service.routing import new_router

router = new_router("backends")


@router.get("/backends")
async def backends(caller: Caller) -> list[Backend]:
    """Where commands can run."""
    return configured.listed(caller.runtime)


@router.post("/backends/{name}/test")
async def trial(caller: Caller, name: str) -> BackendTrial:
    """Make a sandbox, run a command and write a file in it, and remove it."""
    return caller.exported(await configured.try_out(caller.runtime, caller.owner, name))


@router.post("/backends/{name}/trust")
async def trust(caller: Caller, name: str, body: HostKeyTrust) -> HostKey:
    """The first unknown host key on the way to an SSH backend. Given its fingerprint, it is added to known_hosts."""
    return await configured.trust_host(caller.runtime, caller.owner, name, body.fingerprint)

"""The places where commands can run."""

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.sandboxes import Backend, BackendTrial, HostKey


class Backends(Resource[Mode]):
    @operation
    async def test(self, name: str) -> BackendTrial:
        """Make a sandbox, try a command and a file in it, and remove it."""
        return await self._send(BackendTrial, "POST", f"/v1/backends/{segment(name)}/test")

    @operation
    async def trust(self, name: str, fingerprint: str = "") -> HostKey:
        """The first unknown key on the way to an SSH host. Given its fingerprint, it is trusted."""
        return await self._send(HostKey, "POST", f"/v1/backends/{segment(name)}/trust", {"fingerprint": fingerprint})

    @operation
    async def list(self) -> list[Backend]:
        return await self._get(list[Backend], "/v1/backends")

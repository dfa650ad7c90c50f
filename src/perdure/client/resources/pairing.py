"""Who may talk to the agent from chat platforms."""

from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.pairing import AdmittedAccount, ChatAccount, Link, RevokedAccount


class Pairing(Resource[Mode]):
    @operation
    async def approve(self, code: str, *, as_owner: bool = False) -> AdmittedAccount:
        return await self._send(AdmittedAccount, "POST", "/v1/pairing/approve", {"code": code, "as_owner": as_owner})

    @operation
    async def revoke(self, platform: str, account: str) -> RevokedAccount:
        body = {"platform": platform, "account": account}
        return await self._send(RevokedAccount, "POST", "/v1/pairing/revoke", body)

    @operation
    async def link(self, platform: str, account: str, code: str = "") -> Link:
        """With no code, get one for the account. With another account's code, make this account that person's."""
        body = {"platform": platform, "account": account, "code": code}
        return await self._send(Link, "POST", "/v1/pairing/link", body)

    @operation
    async def list(self) -> list[ChatAccount]:
        return await self._get(list[ChatAccount], "/v1/pairing")

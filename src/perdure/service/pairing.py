"""Letting people in from chat platforms, and linking one person's accounts."""

from perdure.messaging import pairing
from perdure.schemas.pairing import (
    AccountName,
    Admission,
    AdmittedAccount,
    ChatAccount,
    Link,
    LinkRequest,
    RevokedAccount,
)
from perdure.service.parameters import Caller
from perdure.service.routing import new_router

router = new_router("pairing")


@router.get("/pairing")
async def everyone(caller: Caller) -> list[ChatAccount]:
    """Strangers who wait with a code, and the accounts that are let in."""
    return await pairing.everyone(caller.runtime, caller.owner)


@router.post("/pairing/approve")
async def approve(caller: Caller, body: Admission) -> AdmittedAccount:
    """Let in the account that was given this code, as a guest or as one of the owner's own."""
    return await pairing.admit(caller.runtime, caller.owner, body)


@router.post("/pairing/revoke")
async def revoke(caller: Caller, body: AccountName) -> RevokedAccount:
    """Undo an account's pairing and link. Its sessions stay."""
    return await pairing.revoke(caller.runtime, caller.owner, body.platform, body.account)


@router.post("/pairing/link")
async def link(caller: Caller, body: LinkRequest) -> Link:
    """With no code, give an account one. With another account's code, make this account that person's."""
    return await pairing.link(caller.runtime, caller.owner, body)

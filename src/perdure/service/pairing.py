"""Letting people in from chat platforms, and linking one person's accounts."""

from datetime import timedelta
from typing import Any

from pydantic import BaseModel

from perdure.core.errors import NotFoundError, UsageError
from perdure.service.gateway_inbox import roster_of
from perdure.service.routing import Caller, route
from perdure.store import gateway_mail, gateway_people


class Admission(BaseModel):
    code: str
    as_owner: bool = False


class Account(BaseModel):
    platform: str
    account: str


class Link(Account):
    code: str = ""


@route("GET", "/v1/pairing")
async def everyone(caller: Caller) -> list[dict[str, Any]]:
    """Strangers who wait with a code, and the accounts that are let in."""
    roster = await roster_of(caller)
    shown = ("platform", "account", "name", "code", "expires_at")
    waiting = await gateway_people.codes(caller.db, caller.owner, "pairing")
    rows = [{"state": "waiting"} | {name: row[name] for name in shown} for row in waiting]
    tables = roster.settings.platforms().items()
    listed = [(name, table.canonical(each)) for name, table in tables for each in (*table.owner, *table.allow)]
    for platform, account in dict.fromkeys([*listed, *roster.accounts]):
        if person := roster.person(platform, account):
            state = "allowed" if (platform, account) in listed else "paired"
            name = roster.accounts.get((platform, account), {}).get("name", "")
            role = "owner" if person == caller.owner else "guest"
            rows.append(
                {"state": state, "platform": platform, "account": account, "name": name, "role": role, "person": person}
            )
    return rows


@route("POST", "/v1/pairing/approve")
async def approve(caller: Caller, body: Admission) -> dict[str, Any]:
    """Let in the account that was given this code, as a guest or as one of the owner's own.

    `demoted` names the account in `allow`, if any, that counted as the owner's until now and is a guest from here on.
    """
    presumed = (await roster_of(caller)).presumed_owner()
    async with caller.db.transaction() as tx:
        if not (row := await gateway_people.take_code(tx, caller.owner, "pairing", body.code)):
            raise NotFoundError("That code is unknown or has expired. `perdure pairing list` shows who waits.")
        person = caller.owner if body.as_owner else None
        place = (caller.owner, row["platform"])
        await gateway_people.save_account(tx, *place, row["account"], name=row["name"], paired=True, person=person)
        await gateway_mail.post(tx, *place, row["chat"], f"paired:{row['code']}", text="You are in. Send a message.")
    admitted = {name: row[name] for name in ("platform", "account", "name")} | {"role": "owner" if person else "guest"}
    if body.as_owner and presumed:
        admitted["demoted"] = " ".join(presumed)
    return admitted


@route("POST", "/v1/pairing/revoke")
async def revoke(caller: Caller, body: Account) -> dict[str, Any]:
    """Undo an account's pairing and link. Its sessions stay."""
    table = (await roster_of(caller)).settings.platforms().get(body.platform)
    account = table.canonical(body.account) if table else body.account
    removed = await gateway_people.remove_account(caller.db, caller.owner, body.platform, account)
    listed = bool((await roster_of(caller)).person(body.platform, account))
    if listed and not removed:
        raise UsageError(f"{account} is named in [gateway.{body.platform}]. Remove it from config.toml to shut it out.")
    if not removed:
        raise NotFoundError(f"{account} is not paired on {body.platform}. `perdure pairing list` shows who is.")
    return {"platform": body.platform, "account": account, "still_allowed": listed}


@route("POST", "/v1/pairing/link")
async def link(caller: Caller, body: Link) -> dict[str, str]:
    """With no code, give an account one. With another account's code, make this account that person's."""
    roster = await roster_of(caller)
    owner = caller.owner
    if not (own := roster.person(body.platform, body.account)):
        raise NotFoundError("Only an account that is let in can be linked.")
    if not body.code:
        holder = {"platform": body.platform, "account": body.account, "name": "", "chat": ""}
        return {"code": await gateway_people.issue_code(caller.db, owner, "link", timedelta(minutes=10), **holder)}
    async with caller.db.transaction() as tx:
        row = await gateway_people.take_code(tx, owner, "link", body.code)
        if not (person := row and roster.person(row["platform"], row["account"])):
            raise NotFoundError(
                "That code is unknown or has expired. Send /link from your other account for a new one."
            )
        if own == owner != person:
            raise UsageError("This is the owner's account. Send /link here, and enter its code from the other one.")
        await gateway_people.save_account(tx, owner, body.platform, body.account, paired=False, person=person)
        # The link makes an owner, which ends the presumption that the linking account rests on.
        if person == owner and (presumed := roster.presumed_owner()):
            await gateway_people.save_account(tx, owner, *presumed, paired=False, person=owner)
    return {"person": person}

"""Letting people in from chat platforms, and linking one person's accounts."""

from datetime import timedelta

from perdure.core import settings as config
from perdure.core.errors import NotFoundError, UsageError
from perdure.messaging.roster import Roster
from perdure.runtime.process import Runtime
from perdure.schemas.gateway import Incoming
from perdure.schemas.pairing import Admission, AdmittedAccount, ChatAccount, Link, LinkRequest, RevokedAccount
from perdure.store import gateway_people, outbox
from perdure.store.database import Transaction

OPEN_CODES = 10


async def offer(tx: Transaction, owner: str, platform: str, message: Incoming) -> None:
    """A stranger is answered once an hour, and only so many strangers at a time."""
    waiting = [code.account for code in await gateway_people.codes(tx, owner, "pairing") if code.platform == platform]
    if message.account in waiting or len(waiting) >= OPEN_CODES:
        return
    holder = {"platform": platform, "account": message.account, "name": message.name, "chat": message.chat}
    code = await gateway_people.issue_code(tx, owner, "pairing", timedelta(hours=1), **holder)
    text = f"This agent is private. To let you in, its owner runs this within an hour: `perdure pairing approve {code}`"
    await outbox.post(tx, owner, platform, message.chat, f"pairing:{code}", text=text)


async def everyone(runtime: Runtime, owner: str) -> list[ChatAccount]:
    roster = await Roster.current(runtime, owner)
    accounts = [
        ChatAccount.of(code, state="waiting") for code in await gateway_people.codes(runtime.db, owner, "pairing")
    ]
    configured = [
        (platform, table.canonical(account))
        for platform, table in roster.settings.platforms().items()
        for account in (*table.owner, *table.allow)
    ]
    for platform, account in dict.fromkeys([*configured, *roster.accounts]):
        person = roster.person(platform, account)
        if not person:
            continue
        known = roster.accounts.get((platform, account))
        accounts.append(
            ChatAccount(
                state="allowed" if (platform, account) in configured else "paired",
                platform=platform,
                account=account,
                name=known.name if known else "",
                role="owner" if person == owner else "guest",
                person=person,
            )
        )
    return accounts


async def admit(runtime: Runtime, owner: str, admission: Admission) -> AdmittedAccount:
    roster = await Roster.current(runtime, owner)
    async with runtime.db.transaction() as tx:
        code = await gateway_people.take_code(tx, owner, "pairing", admission.code)
        if not code:
            raise NotFoundError("That code is unknown or has expired. `perdure pairing list` shows who waits.")
        person = owner if admission.as_owner else None
        await gateway_people.save_account(
            tx, owner, code.platform, code.account, name=code.name, paired=True, person=person
        )
        if person:  # so that jobs and approvals reach the owner before a first message
            chat = {"platform": code.platform, "chat": code.chat, "account": code.account, "name": code.name}
            await gateway_people.touch_chat(tx, owner=owner, person=person, context={}, **chat)
        await outbox.post(
            tx, owner, code.platform, code.chat, f"paired:{code.code}", text="You are in. Send a message."
        )

    if not admission.as_owner:
        return AdmittedAccount.of(code, role="guest")
    presumed = roster.presumed_owner()
    return AdmittedAccount.of(code, role="owner", demoted=presumed and " ".join(presumed))


async def revoke(runtime: Runtime, owner: str, platform: str, account: str) -> RevokedAccount:
    if table := config.load(runtime.home).gateway.platforms().get(platform):
        account = table.canonical(account)
    was_paired = await gateway_people.remove_account(runtime.db, owner, platform, account)
    roster = await Roster.current(runtime, owner)
    is_allowed = bool(roster.person(platform, account))
    if is_allowed and not was_paired:
        raise UsageError(f"{account} is named in [gateway.{platform}]. Remove it from config.toml to shut it out.")
    if not was_paired:
        raise NotFoundError(f"{account} is not paired on {platform}. `perdure pairing list` shows who is.")
    return RevokedAccount(platform=platform, account=account, still_allowed=is_allowed)


async def link(runtime: Runtime, owner: str, request: LinkRequest) -> Link:
    roster = await Roster.current(runtime, owner)
    holder = roster.person(request.platform, request.account)
    if not holder:
        raise NotFoundError("Only an account that is let in can be linked.")
    if not request.code:
        account = {"platform": request.platform, "account": request.account, "name": "", "chat": ""}
        return Link(code=await gateway_people.issue_code(runtime.db, owner, "link", timedelta(minutes=10), **account))

    async with runtime.db.transaction() as tx:
        code = await gateway_people.take_code(tx, owner, "link", request.code)
        person = code and roster.person(code.platform, code.account)
        if not person:
            raise NotFoundError(
                "That code is unknown or has expired. Send /link from your other account for a new one."
            )
        if holder == owner != person:
            raise UsageError("This is the owner's account. Send /link here, and enter its code from the other one.")
        await gateway_people.save_account(tx, owner, request.platform, request.account, paired=False, person=person)
        # The link makes an owner, which ends the presumption that the linking account rests on.
        if person == owner and (presumed := roster.presumed_owner()):
            await gateway_people.save_account(tx, owner, *presumed, paired=False, person=owner)
    return Link(person=person)

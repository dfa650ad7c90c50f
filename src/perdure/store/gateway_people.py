"""Who may talk through the gateway, and where: accounts, pairing and link codes, and chats."""

from datetime import datetime, timedelta
from typing import Any, Literal

from perdure.core.ids import token
from perdure.schemas.base import Schema
from perdure.store.database import Query

_ACCOUNT = "owner = %s AND platform = %s AND account = %s"
# A person has one current session for all their chats, and one for each private thread. A group's thread is a person.
_SHARING_A_SESSION = """owner = %(owner)s AND person = %(person)s AND ((platform, chat) = (%(platform)s, %(chat)s)
    OR NOT (is_thread OR EXISTS (SELECT FROM gateway_chats c WHERE c.is_thread
                                 AND (c.owner, c.platform, c.chat) = (%(owner)s, %(platform)s, %(chat)s))))"""
CodeKind = Literal["pairing", "link"]


class AccountRecord(Schema):
    platform: str
    account: str
    name: str
    paired: bool
    person: str | None  # if it was linked, or paired as the owner's


class CodeRecord(Schema):
    code: str
    platform: str
    account: str
    name: str
    chat: str
    expires_at: datetime


class ChatRecord(Schema):
    platform: str
    chat: str
    account: str | None  # a group has none
    person: str
    name: str
    session_id: str | None
    is_thread: bool


async def accounts(db: Query, owner: str) -> list[AccountRecord]:
    return await db.records(
        AccountRecord, "SELECT * FROM gateway_accounts WHERE owner = %s ORDER BY created_at", [owner]
    )


async def save_account(db: Query, owner: str, platform: str, account: str, **columns: Any) -> None:
    await db.insert(
        "gateway_accounts",
        {"owner": owner, "platform": platform, "account": account} | columns,
        """(owner, platform, account) DO UPDATE
           SET paired = gateway_accounts.paired OR excluded.paired, person = excluded.person""",
    )
    if columns.get("person") == owner:
        await db.insert("gateway_claims", {"owner": owner}, "DO NOTHING")


async def account_of(db: Query, owner: str, platform: str, alias: str) -> str | None:
    sql = "SELECT account FROM gateway_aliases WHERE owner = %s AND platform = %s AND alias = %s"
    account: str | None = await db.value(sql, [owner, platform, alias])
    return account


async def save_alias(db: Query, owner: str, platform: str, alias: str, account: str) -> None:
    row = {"owner": owner, "platform": platform, "alias": alias, "account": account}
    await db.insert("gateway_aliases", row, "(owner, platform, alias) DO UPDATE SET account = excluded.account")


async def is_claimed(db: Query, owner: str) -> bool:
    """Whether an account has ever been paired or linked as the owner's."""
    return await db.any("SELECT 1 FROM gateway_claims WHERE owner = %s", [owner])


async def remove_account(db: Query, owner: str, platform: str, account: str) -> bool:
    return await db.any(f"DELETE FROM gateway_accounts WHERE {_ACCOUNT} RETURNING 1", [owner, platform, account])


async def codes(db: Query, owner: str, kind: CodeKind) -> list[CodeRecord]:
    sql = "SELECT * FROM gateway_codes WHERE owner = %s AND kind = %s AND expires_at > now() ORDER BY expires_at"
    return await db.records(CodeRecord, sql, [owner, kind])


async def issue_code(db: Query, owner: str, kind: CodeKind, lasts: timedelta, **holder: str) -> str:
    """A new code, in place of any that the account (`platform`, `account`, `name`, `chat`) had."""
    code = token(8).upper()
    await db.execute(
        """INSERT INTO gateway_codes VALUES (%(code)s, %(owner)s, %(kind)s, %(platform)s, %(account)s, %(name)s,
                                             %(chat)s, now() + %(lasts)s)
           ON CONFLICT (owner, kind, platform, account)
           DO UPDATE SET code = excluded.code, chat = excluded.chat, expires_at = excluded.expires_at""",
        {"code": code, "owner": owner, "kind": kind, "lasts": lasts} | holder,
    )
    return code


async def take_code(db: Query, owner: str, kind: CodeKind, code: str) -> CodeRecord | None:
    sql = "DELETE FROM gateway_codes WHERE owner = %s AND kind = %s AND code = %s AND expires_at > now() RETURNING *"
    return await db.find(CodeRecord, sql, [owner, kind, code.strip().upper()])


async def chats(db: Query, owner: str) -> list[ChatRecord]:
    """The latest first."""
    return await db.records(
        ChatRecord, "SELECT * FROM gateway_chats WHERE owner = %s ORDER BY updated_at DESC", [owner]
    )


async def touch_chat(db: Query, **columns: Any) -> None:
    """Note that somebody wrote. A chat that has passed to another person leaves its session behind."""
    await db.insert(
        "gateway_chats",
        columns,
        """(owner, platform, chat) DO UPDATE SET person = excluded.person, account = excluded.account,
           name = excluded.name, context = excluded.context, is_thread = excluded.is_thread, updated_at = now(),
           session_id = CASE WHEN gateway_chats.person = excluded.person
                                  AND (excluded.is_thread OR NOT gateway_chats.is_thread)
                             THEN gateway_chats.session_id END""",
    )


async def session_of(db: Query, owner: str, person: str, platform: str, chat: str) -> str | None:
    sql = f"SELECT session_id FROM gateway_chats WHERE {_SHARING_A_SESSION} AND session_id IS NOT NULL LIMIT 1"
    session_id: str | None = await db.value(sql, {"owner": owner, "person": person, "platform": platform, "chat": chat})
    return session_id


async def bind(db: Query, owner: str, person: str, platform: str, chat: str, session: str | None) -> None:
    await db.execute(
        f"UPDATE gateway_chats SET session_id = %(session)s WHERE {_SHARING_A_SESSION}",
        {"owner": owner, "person": person, "platform": platform, "chat": chat, "session": session},
    )


async def prune_codes(db: Query) -> None:
    await db.execute("DELETE FROM gateway_codes WHERE expires_at < now()")

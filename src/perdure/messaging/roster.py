"""Which person a chat account belongs to, and which chat reaches a person."""

import hashlib
from dataclasses import dataclass

from perdure.core import settings as config
from perdure.core.ids import GUEST_MARK
from perdure.core.settings.gateway import GatewaySettings
from perdure.runtime.process import Runtime
from perdure.schemas.gateway import Incoming
from perdure.store import gateway_people
from perdure.store.database import Query
from perdure.store.gateway_people import AccountRecord, ChatRecord

ChatAddress = tuple[str, str]  # a platform and a chat


def is_guest(person: str) -> bool:
    return GUEST_MARK in person


@dataclass(frozen=True)
class Roster:
    owner: str
    settings: GatewaySettings
    accounts: dict[ChatAddress, AccountRecord]
    chats: list[ChatRecord]
    claimed: bool  # whether an account has ever been paired or linked as the owner's

    @classmethod
    async def current(cls, runtime: Runtime, owner: str) -> "Roster":
        return await cls.load(runtime.db, owner, config.load(runtime.home).gateway)

    @classmethod
    async def load(cls, db: Query, owner: str, settings: GatewaySettings) -> "Roster":
        accounts = {(row.platform, row.account): row for row in await gateway_people.accounts(db, owner)}
        chats = await gateway_people.chats(db, owner)
        return cls(owner, settings, accounts, chats, await gateway_people.is_claimed(db, owner))

    def configured_owners(self) -> list[ChatAddress]:
        """The accounts that are the owner's by config.toml."""
        return self.settings.owner_accounts(self.claimed)

    def presumed_owner(self) -> ChatAddress | None:
        """The account that is the owner's only because no other is allowed and no owner exists."""
        named = self.settings.owner_accounts(claimed=True)
        return next((each for each in self.configured_owners() if each not in named), None)

    def guest(self, platform: str, name: str) -> str:
        return f"{self.owner[:50]}{GUEST_MARK}{platform}.{hashlib.sha256(name.encode()).hexdigest()[:20]}"

    def person(self, platform: str, account: str) -> str | None:
        """None for a stranger."""
        if not (table := self.settings.platforms().get(platform)):
            return None
        account = table.canonical(account)
        if (platform, account) in self.configured_owners():
            return self.owner
        known = self.accounts.get((platform, account))
        is_paired = known and known.paired
        if not is_paired and account not in map(table.canonical, table.allow):
            return None
        if known and known.person:
            return known.person
        return self.guest(platform, account)

    def known_as(self, platform: str, ids: list[str]) -> str:
        """Of one account's ids, the one under which it has the most rights."""
        people = {each: self.person(platform, each) for each in ids}
        return min(ids, key=lambda each: (people[each] != self.owner, people[each] is None))

    def speaker(self, platform: str, message: Incoming) -> str | None:
        """Whose session a message goes to. A group's thread has an owner of its own, and so sees nobody's data."""
        person = self.person(platform, message.account)
        if message.group is None:
            return person
        table = self.settings.platforms().get(platform)
        welcome = person or (table and message.group in table.groups)
        return self.guest(platform, f"group {message.chat}") if welcome else None

    def people(self) -> list[str]:
        return list({self.owner, *(row.person for row in self.chats)})

    def places(self, person: str, session: str | None = None) -> list[ChatAddress]:
        """A person's chats, the latest first and threads last; with `session`, only those that are bound to it."""
        own = [
            row
            for row in self.chats
            if row.person == person
            and session in (None, row.session_id)
            and (not row.account or self.person(row.platform, row.account) == person)
        ]
        found = [(row.platform, row.chat) for row in own if not row.is_thread]
        tables = self.settings.platforms()
        if person == self.owner and not session:
            found += [each for each in self.configured_owners() if each[0] in tables and tables[each[0]].addressable]
        found += [(row.platform, row.chat) for row in own if row.is_thread]
        return [place for place in dict.fromkeys(found) if place[0] in tables]

    def resolve(self, person: str, target: str) -> ChatAddress | None:
        """PLATFORM:CHAT, PLATFORM or session:ID as a chat. A guest reaches only their own."""
        platform, _, chat = target.partition(":")
        if platform == "session":
            return next(iter(self.places(person, chat)), None)
        if not chat:
            return next((place for place in self.places(person) if platform in ("", place[0])), None)
        return (platform, chat) if person == self.owner or (platform, chat) in self.places(person) else None

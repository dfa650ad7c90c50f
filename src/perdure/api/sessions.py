"""Finds the session of a conversation, which a client sends whole each time."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress

from cachetools import LRUCache
from pydantic import ValidationError

from perdure.api.conversation import ChatMessage
from perdure.client import Client
from perdure.core.errors import NotFoundError, UsageError
from perdure.core.settings import describe
from perdure.schemas.sessions import NewSession

_REMEMBERED = 10_000


class SessionIndex:
    def __init__(self) -> None:
        self._sessions: LRUCache[bytes, str] = LRUCache(_REMEMBERED)

    def remember(self, owner: str, history: Sequence[ChatMessage], session: str) -> None:
        self._sessions[_fingerprint(owner, history)] = session

    async def find_or_open(self, client: Client, history: Sequence[ChatMessage], key: str | None) -> str:
        # The session is about to move on, so the same history again is a branch and needs another.
        if known := self._sessions.pop(_fingerprint(client.owner, history), None):
            with suppress(NotFoundError):
                return (await client.sessions.get(known, transcript=False)).id
        try:
            new = NewSession.model_validate({"messages": history}, from_attributes=True)
        except ValidationError as error:
            raise UsageError(describe(error)) from error
        return (await client.sessions.open(messages=new.messages, key=key)).id


def _fingerprint(owner: str, history: Sequence[ChatMessage]) -> bytes:
    essence = [(message.role, message.content.strip(), message.images) for message in history]
    return hashlib.sha256(json.dumps([owner, essence]).encode()).digest()

"""Honcho, an optional outside model of the user."""

import asyncio
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from perdure.core import settings as config
from perdure.core.errors import PerdureError, SettingsError, require_extra
from perdure.core.quoting import own_words
from perdure.core.secrets import Secrets
from perdure.core.text import clip
from perdure.runtime.process import Runtime
from perdure.store import honcho as outbox
from perdure.store.honcho import Exchange

_AGENT = "perdure-agent"
_LONGEST_MESSAGE = 20_000


@contextmanager
def _client(secrets: Secrets, workspace: str) -> Iterator[Any]:
    """The SDK blocks, so use it in a thread."""
    sdk = require_extra("honcho", "honcho")
    key = secrets.get("HONCHO_API_KEY")
    url = secrets.get("HONCHO_URL")
    if not key and not url:
        raise SettingsError("learning.honcho needs HONCHO_API_KEY, or HONCHO_URL for a server of your own, in .env.")
    try:
        yield sdk.Honcho(api_key=key, base_url=url, workspace_id=workspace, timeout=120, max_retries=0)
    except sdk.HonchoError as error:
        raise PerdureError(secrets.redact(f"Honcho did not answer as expected: {error}")[:500]) from error


def _name(given: str) -> str:
    """Honcho's ids have only letters, digits, hyphens and underscores. Two owners must never share one."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", given)[:80]
    if plain == given != _AGENT:
        return plain
    return f"{plain}-{hashlib.sha256(given.encode()).hexdigest()[:12]}"


async def send_queued(runtime: Runtime) -> int:
    """A turn that fails comes up again later. One that was queued before Honcho was switched off is dropped."""
    count = 0
    while exchanges := await outbox.claim(runtime.db):
        learning = config.load(runtime.home).learning
        for exchange in exchanges:
            if learning.honcho:
                await asyncio.to_thread(_send, runtime.secrets, learning.honcho_workspace, exchange)
            await outbox.sent(runtime.db, exchange.id)
            count += 1
    return count


def _send(secrets: Secrets, workspace: str, exchange: Exchange) -> None:
    with _client(secrets, workspace) as client:
        said = {_name(exchange.owner): own_words(exchange.text), _AGENT: exchange.reply}
        messages = [
            client.peer(who).message(clip(secrets.redact(text), _LONGEST_MESSAGE)) for who, text in said.items() if text
        ]
        if messages:
            client.session(_name(exchange.session_id)).add_messages(messages)


async def ask(secrets: Secrets, workspace: str, owner: str, question: str) -> str:
    def chat() -> str:
        with _client(secrets, workspace) as client:
            return str(client.peer(_name(owner)).chat(secrets.redact(question)) or "")

    return await asyncio.to_thread(chat)

"""Honcho, an optional outside model of the user. Its SDK blocks, so call these in a thread."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from perdure.core.errors import PerdureError, SettingsError, require_extra
from perdure.core.secrets import Secrets
from perdure.core.text import clip
from perdure.store.database import Row

_AGENT = "perdure-agent"
_LONGEST_MESSAGE = 20_000


@contextmanager
def _client(secrets: Secrets, workspace: str) -> Iterator[Any]:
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
    return plain if plain == given != _AGENT else f"{plain}-{hashlib.sha256(given.encode()).hexdigest()[:12]}"


def send(secrets: Secrets, workspace: str, turn: Row) -> None:
    with _client(secrets, workspace) as client:
        said = ((_name(turn["owner"]), turn["text"]), (_AGENT, turn["reply"]))
        messages = [
            client.peer(who).message(clip(secrets.redact(text), _LONGEST_MESSAGE)) for who, text in said if text
        ]
        if messages:
            client.session(_name(turn["session_id"])).add_messages(messages)


def ask(secrets: Secrets, workspace: str, owner: str, question: str) -> str:
    with _client(secrets, workspace) as client:
        return str(client.peer(_name(owner)).chat(secrets.redact(question)) or "")

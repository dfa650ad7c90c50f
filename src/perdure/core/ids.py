"""Ids that a person can read aloud and find in the Temporal UI."""

import os
import re
import secrets
import time

_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"
DEFAULT_OWNER = "owner"
# In no platform's name and in no hash, so the name of a guest tells whose gateway it came through.
GUEST_MARK = "+guest."
GENERATION_MARK = "~"
WORKFLOW_PREFIX = "wf-"


def payer_of(person: str) -> str:
    """A guest's calls are on the bill of whoever runs the gateway."""
    return person.partition(GUEST_MARK)[0]


def token(length: int = 6) -> str:
    return "".join(secrets.choice(_LETTERS) for _ in range(length))


def new_session_id() -> str:
    return f"{time.strftime('%Y%m%d')}-{token(8)}"


def generation_of(installation: str) -> str:
    """Empty until the database is restored. Each restore draws a new one, which goes into the names made after it."""
    return installation.partition(GENERATION_MARK)[2]


def turn_id(session: str, number: int, generation: str = "") -> str:
    return f"{session}-t{number}-{generation}".removesuffix("-")


def is_turn_id(text: str) -> bool:
    return bool(re.search(r"-t\d+(-\w+)?$", text))


def is_call_id(text: str) -> bool:
    return bool(re.search(r"-t\d+(-\w+)?(\.\d+){2,}$", text))


def is_workflow_id(text: str) -> bool:
    return text.startswith(WORKFLOW_PREFIX) and not is_turn_id(text) and not is_call_id(text)


def call_id(turn: str, step: int, position: int) -> str:
    """Names a tool call and its command. The provider's own id is never used, since providers reuse them."""
    return f"{turn}.{step}.{position}"


def new_nonce() -> str:
    return token(10)


def claim(call: str, nonce: str) -> str:
    """Names a call's files in a sandbox. A turn that a restore took back makes old ids again, but no old nonce."""
    return f"{call}-{nonce}" if nonce else call


def owner_name() -> str:
    """Whom this process acts for."""
    return os.environ.get("PERDURE_OWNER") or DEFAULT_OWNER

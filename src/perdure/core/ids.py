"""Ids that a person can read aloud and find in the Temporal UI."""

import secrets
import time

_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"
DEFAULT_OWNER = "owner"
# In no platform's name and in no hash, so the name of a guest tells whose gateway it came through.
GUEST_MARK = "+guest."


def payer_of(person: str) -> str:
    """A guest's calls are on the bill of whoever runs the gateway."""
    return person.partition(GUEST_MARK)[0]


def token(length: int = 6) -> str:
    return "".join(secrets.choice(_LETTERS) for _ in range(length))


def new_session_id() -> str:
    return f"{time.strftime('%Y%m%d')}-{token(8)}"


def turn_id(session: str, number: int) -> str:
    return f"{session}-t{number}"


def call_id(turn: str, step: int, position: int) -> str:
    """Names a tool call and its command. The provider's own id is never used, since providers reuse them."""
    return f"{turn}.{step}.{position}"


def new_nonce() -> str:
    return token(10)


def claim(call: str, nonce: str) -> str:
    """Names a call's files in a sandbox. A restored database gives out old ids again, but never an old nonce."""
    return f"{call}-{nonce}" if nonce else call

"""Who may talk to the agent from chat platforms."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from perdure.schemas.base import Omissible, RequestBody, Schema

Role = Literal["owner", "guest"]


class ChatAccount(Schema):
    """A stranger who waits has a code. An account that is let in has a role and a person."""

    state: Literal["waiting", "allowed", "paired"]
    platform: str
    account: str
    name: str
    code: Omissible[str] = None
    expires_at: Omissible[datetime] = None
    role: Omissible[Role] = None
    person: Omissible[str] = None


class Admission(RequestBody):
    code: str
    as_owner: bool = False


class AdmittedAccount(Schema):
    platform: str
    account: str
    name: str
    role: Role
    demoted: Omissible[str] = Field(None, description="An account in `allow` that counted as the owner's until now.")


class AccountName(RequestBody):
    platform: str
    account: str


class RevokedAccount(Schema):
    platform: str
    account: str
    still_allowed: bool = Field(description="Whether config.toml lets it in all the same.")


class LinkRequest(AccountName):
    code: str = ""


class Link(Schema):
    """A code for the other account to enter or, once one was entered, whose account this now is."""

    code: Omissible[str] = None
    person: Omissible[str] = None

"""What many routes take: the caller, and parameters with their limits."""

import re
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Request
from pydantic import Field

from perdure.core.errors import UsageError
from perdure.core.ids import DEFAULT_OWNER
from perdure.learning.mirror import syncing
from perdure.runtime.process import Runtime
from perdure.schemas.base import Schema
from perdure.store.database import Database

S = TypeVar("S", bound=Schema)

OWNER_HEADER = "x-perdure-owner"
KEY_HEADER = "Idempotency-Key"


@dataclass(frozen=True)
class Access:
    """Whoever reaches the service is trusted, and says on whose behalf it acts. Every query is scoped to `owner`."""

    runtime: Runtime
    owner: str

    @property
    def db(self) -> Database:
        return self.runtime.db

    def exported(self, answer: S) -> S:
        """Redacted once more on the way out, since a key may have been added after the text was stored."""
        return answer.model_validate(self.runtime.secrets.redact_within(answer.model_dump()))


async def access_of(request: Request) -> Access:
    owner = request.headers.get(OWNER_HEADER, DEFAULT_OWNER)
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", owner):
        raise UsageError("An owner's name has up to 100 letters, digits and the signs . @ + _ -")
    return Access(request.app.state.runtime, owner)


Caller = Annotated[Access, Depends(access_of)]


async def take_in_edits(caller: Caller) -> None:
    """For the routers of memory and skills: what the user has changed in the home's Markdown files counts first."""
    await syncing.catch_up(caller.runtime, caller.owner)


# A route that takes it looks after the key in its own transaction. For the others, the first answer is kept.
IdempotencyKey = Annotated[str | None, Header(alias=KEY_HEADER)]
RowId = Annotated[int, Field(ge=1, lt=2**63)]
Offset = Annotated[int, Field(ge=0)]
Position = Annotated[int, Field(ge=0, lt=2**31)]  # in a list, or among turns or steps
Limit = Annotated[int, Field(ge=1, le=1000)]
LongList = Annotated[int, Field(ge=1, le=100_000)]
Wait = Annotated[float, Field(ge=0, le=300, description="Seconds.")]

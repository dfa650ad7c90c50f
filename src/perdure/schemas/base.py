"""What all schemas are made of."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema

T = TypeVar("T")


class Schema(BaseModel):
    """A row or an answer. It ignores fields that it does not know, so that a later version may add some."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def of(cls, source: BaseModel, /, **more: Any) -> Self:
        """The fields that it shares with `source`, and `more`."""
        return cls.model_validate(dict(source) | more)


class RequestBody(BaseModel):
    """What a caller sends."""


class StrictRequestBody(RequestBody):
    """One in which an unknown field is a mistake."""

    model_config = ConfigDict(extra="forbid")


def _is_none(value: object) -> bool:
    return value is None


def _with_a_real_offset(time: datetime) -> datetime:
    if abs(time.utcoffset() or timedelta()) >= timedelta(hours=16):  # Postgres refuses these
        raise ValueError("no time zone is that far from UTC")
    return time


# A time that a caller gives.
GivenTime = Annotated[datetime, AfterValidator(_with_a_real_offset)]
# Left out of the JSON where it is None.
Omissible = Annotated[T | None, Field(exclude_if=_is_none)]
# Written with its offset, also where that is +00:00.
OffsetTime = Annotated[
    datetime,
    PlainSerializer(datetime.isoformat, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
# The answer of a route that has nothing to say.
Nothing = Annotated[None, Field(description="Always null.")]
Name = Annotated[str, Field(min_length=1, max_length=400)]


class Problem(Schema):
    code: str
    message: str


class ErrorAnswer(Schema):
    error: Problem

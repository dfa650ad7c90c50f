"""Searching past sessions."""

from datetime import datetime

from pydantic import Field

from perdure.core.text import one_line
from perdure.schemas.base import GivenTime, OffsetTime, RequestBody, Schema
from perdure.schemas.messages import Role


class Search(RequestBody):
    queries: list[str] = Field(max_length=1000)
    limit: int = Field(10, ge=1, le=1000)
    after: GivenTime | None = None
    before: GivenTime | None = None
    role: Role | None = None
    directory: str | None = None
    session: str | None = None


class NearbyMessage(Schema):
    message: int
    external_id: str | None
    role: Role
    name: str | None
    text: str
    time: OffsetTime


class SearchHit(Schema):
    session: str
    message: int
    external_id: str | None
    text: str
    score: float
    time: datetime
    window: list[NearbyMessage] = Field(description="The hit with the messages around it.")
    role: Role
    name: str | None
    title: str

    def lines(self, own_length: int, nearby_length: int) -> list[str]:
        """Its window, one message a line. ">" marks the hit itself."""
        lines = []
        for nearby in self.window:
            if nearby.message == self.message:
                mark = ">"
                text = one_line(self.text, own_length)
            else:
                mark = " "
                text = one_line(nearby.text, nearby_length)
            if text:
                lines.append(f"{mark} {nearby.name or nearby.role}: {text}")
        return lines


class SearchAnswer(Schema):
    answer: str | None = Field(description="It cites the hits by their number. Null if there are none.")
    hits: list[SearchHit]


class Indexing(RequestBody):
    messages: bool = Field(True, description="If false, only facts and skills count.")


class IndexProgress(Schema):
    by_words: int = Field(0, description="Messages that cannot yet be found by their words.")
    by_meaning: int = Field(0, description="Texts that cannot yet be found by their meaning, and soon will be.")
    downloading: str | None = Field(None, description="The embedding model that they wait for.")
    is_model_missing: bool = Field(False, description="Whether further texts wait for a model that is not at hand.")

    @property
    def waiting(self) -> int:
        return self.by_words + self.by_meaning

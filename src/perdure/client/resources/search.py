"""Searching past sessions."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict, Unpack

from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.messages import Role
from perdure.schemas.search import IndexProgress, SearchAnswer, SearchHit


class SearchOptions(TypedDict, total=False):
    limit: int
    after: datetime | None
    before: datetime | None
    role: Role | None
    directory: str | None
    session: str | None


class Search(Resource[Mode]):
    @operation
    async def find(self, query: str, **options: Unpack[SearchOptions]) -> list[SearchHit]:
        """The messages that best match any text, each with those around it."""
        return (await self._find([query], options))[0]

    @operation
    async def find_many(self, queries: Sequence[str], **options: Unpack[SearchOptions]) -> list[list[SearchHit]]:
        return await self._find(queries, options)

    @operation
    async def answer(self, question: str, **options: Unpack[SearchOptions]) -> SearchAnswer:
        """A model's answer from the hits."""
        return await self._send(SearchAnswer, "POST", "/v1/search/answer", {"queries": [question], **options})

    @operation
    async def index(self, *, messages: bool = True) -> IndexProgress:
        """Index for about a second. Once nothing is `waiting`, all that is stored can be found."""
        return await self._send(IndexProgress, "POST", "/v1/search/index", {"messages": messages}, repeatable=True)

    async def _find(self, queries: Sequence[str], options: SearchOptions) -> list[list[SearchHit]]:
        body = {"queries": list(queries), **options}
        return await self._send(list[list[SearchHit]], "POST", "/v1/search", body, repeatable=True)

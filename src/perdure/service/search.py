"""Searching and importing past sessions."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from perdure.runtime import intake
from perdure.schemas.history import PastMessage, number_repeats
from perdure.search import query as queries
from perdure.search import summaries
from perdure.service.routing import Caller, route
from perdure.store import archive
from perdure.store.search_index import Filters

Limit = Annotated[int, Field(ge=1, le=1000)]
Role = Literal["system", "user", "assistant", "tool"]


class Queries(BaseModel):
    queries: list[str] = Field(max_length=1000)
    limit: Limit = 10
    after: datetime | None = None
    before: datetime | None = None
    role: Role | None = None
    directory: str | None = None
    session: str | None = None

    def filters(self) -> Filters:
        return Filters(self.after, self.before, self.role, self.directory, self.session)


class Import(BaseModel):
    messages: list[PastMessage] = Field(max_length=50_000)


@route("GET", "/v1/search")
async def search(caller: Caller, query: str, limit: Limit = 10) -> list[dict[str, Any]]:
    """The messages that best match any text, each with those around it."""
    return await queries.search(caller.db, caller.owner, query, limit, Filters())


@route("POST", "/v1/search")
async def search_many(caller: Caller, body: Queries) -> list[list[dict[str, Any]]]:
    """Several queries, with filters."""
    return [await queries.search(caller.db, caller.owner, text, body.limit, body.filters()) for text in body.queries]


@route("POST", "/v1/search/answer")
async def answer(caller: Caller, body: Queries) -> dict[str, Any]:
    """A model's answer to the first query, citing the hits by their number."""
    question = " ".join(body.queries[:1])
    hits = await queries.search(caller.db, caller.owner, question, body.limit, body.filters())
    if not hits:
        return {"answer": None, "hits": []}
    settings = intake.settings_for(caller.runtime)
    request = summaries.answer_request(settings.model, caller.runtime.secrets.redact(question), hits)
    reply = await caller.runtime.meter.aside(caller.owner, "search", settings, request)
    return {"answer": reply.text, "hits": hits}


@route("POST", "/v1/sessions/import")
async def import_messages(caller: Caller, body: Import) -> dict[str, Any]:
    """Store past messages, all or none. Those that are there already are skipped."""
    redact = caller.runtime.secrets.redact
    seen = Counter[int]()
    rows = []
    ids: dict[str, str] = {}
    async with caller.db.transaction() as tx:
        for message in body.messages:
            number_repeats(message, seen)
            if message.session not in ids:
                title = redact(message.title or message.content[:1000])
                ids[message.session] = await archive.session_for(tx, caller.owner, message.session, title, message.time)
            calls = [call | {"arguments": redact(call["arguments"])} for call in message.tool_calls]
            cleaned = {"session": ids[message.session], "content": redact(message.content), "tool_calls": calls}
            rows.append(message.model_dump(mode="json") | cleaned)
        added = await archive.add_messages(tx, caller.owner, rows)
    return {"sessions": list(ids.values()), "imported": added, "skipped": len(rows) - added}

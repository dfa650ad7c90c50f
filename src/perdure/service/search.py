"""Searching and importing past sessions."""

from perdure.schemas.history import ImportReport, PastMessages
from perdure.schemas.search import Indexing, IndexProgress, Search, SearchAnswer, SearchHit
from perdure.search import answers, importing, vector_indexing
from perdure.search import query as queries
from perdure.service.parameters import Caller, Limit
from perdure.service.routing import new_router
from perdure.store.search_index import Filters

router = new_router("search")


def _filters(search: Search) -> Filters:
    return Filters(search.after, search.before, search.role, search.directory, search.session)


@router.get("/search")
async def search(caller: Caller, query: str, limit: Limit = 10) -> list[SearchHit]:
    """The messages that best match any text, each with those around it."""
    return await queries.search(caller.runtime, caller.owner, query, limit, Filters())


@router.post("/search")
async def search_many(caller: Caller, body: Search) -> list[list[SearchHit]]:
    """Several queries, with filters."""
    return [
        await queries.search(caller.runtime, caller.owner, query, body.limit, _filters(body)) for query in body.queries
    ]


@router.post("/search/answer")
async def answer(caller: Caller, body: Search) -> SearchAnswer:
    """A model's answer to the first query, citing the hits by their number."""
    question = next(iter(body.queries), "")
    return await answers.answer(caller.runtime, caller.owner, question, body.limit, _filters(body))


@router.post("/search/index")
async def advance_index(caller: Caller, body: Indexing) -> IndexProgress:
    """Index for about a second, and say what is left. The background does the same, unasked."""
    return await vector_indexing.advance(caller.runtime, caller.owner, body.messages)


@router.post("/sessions/import")
async def import_messages(caller: Caller, body: PastMessages) -> ImportReport:
    """Store past messages, all or none. Those that are there already are skipped."""
    await vector_indexing.open_indexes(caller.runtime, caller.owner)
    return await importing.import_messages(caller.db, caller.owner, body.messages, body.dry_run)

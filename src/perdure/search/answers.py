"""A model's answer to a question about past sessions."""

from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.search import SearchAnswer
from perdure.search import query, summaries
from perdure.store.search_index import Filters


async def answer(runtime: Runtime, owner: str, question: str, limit: int, filters: Filters) -> SearchAnswer:
    hits = await query.search(runtime, owner, question, limit, filters)
    if not hits:
        return SearchAnswer(answer=None, hits=[])
    settings = intake.settings_for(runtime)
    reply = await runtime.meter.aside(
        owner, "search", settings, summaries.answer_request(settings.model, question, hits)
    )
    return SearchAnswer(answer=reply.text, hits=hits)

"""Search: messages, facts and skills by words and meaning, and jobs and workflows by their names."""

import asyncio

from fastapi import APIRouter, Response

from perdure.dashboard.rendering import page
from perdure.dashboard.site import Owner

router = APIRouter()

_MESSAGES = 20
_OTHERS = 5
_LATEST = 1000


@router.get("/search")
async def search(client: Owner, q: str = "") -> Response:
    query = q.strip()
    if not query:
        return page("search", query="")
    hits, facts, skills, jobs, workflows = await asyncio.gather(
        client.search.find(query, limit=_MESSAGES),
        client.memory.list(query=query),
        client.skills.list(query=query, with_bundled=True),
        client.jobs.list(),
        client.workflows.list(limit=_LATEST),
    )

    def has_every_word(*texts: str) -> bool:
        text = " ".join(texts).casefold()
        return all(word in text for word in query.casefold().split())

    return page(
        "search",
        query=query,
        hits=hits,
        facts=facts[:_OTHERS],
        skills=skills[:_OTHERS],
        jobs=[job for job in jobs if has_every_word(job.name, job.prompt, job.command)][:_OTHERS],
        workflows=[each for each in workflows if has_every_word(each.name)][:_OTHERS],
    )

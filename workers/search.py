"""Keeps the search index current, and gives finished sessions a title and a summary."""

import logging
from typing import Any

from perdure.core import ids
from perdure.core import settings as config
from perdure.core.errors import SettingsError
from perdure.core.text import one_line
from perdure.learning.search import indexing, summaries
from perdure.llm.errors import ModelError
from perdure.store import archive, messages, search_index, sessions, usage
from perdure.workers.station import Station, chore

log = logging.getLogger(__name__)


@chore(every=3)
async def index_messages(station: Station, _: list[Any]) -> None:
    for owner in await search_index.owners_behind(station.runtime.db):
        await indexing.catch_up(station.runtime.db, owner)


@chore(every=60)
async def summarise_sessions(station: Station, _: list[Any]) -> None:
    runtime = station.runtime
    try:
        settings = config.load(runtime.home).search
    except SettingsError:
        return  # each new turn reports it
    while claim := await archive.claim_for_summary(runtime.db, settings.summarize_after):
        session = await sessions.get(runtime.db, claim["session_id"])
        rows = await messages.visible(runtime.db, session.id)
        title, summary = session.title, summaries.excerpt(rows)
        # The session's own model has seen it all already; no other provider is shown it. The local model is left
        # alone, since it serves one request at a time and a turn would wait behind the summary.
        model = (await runtime.turn(ids.turn_id(session.id, claim["turn_count"]))).settings.model
        if settings.model_summaries and rows and model.provider != "local" and session.source != "eval":
            try:
                reply = await summaries.summarise(runtime.models, model, rows)
            except ModelError as error:
                log.info("%s gets an excerpt as its summary: %s", session.id, error)
            else:
                await usage.record(runtime.db, session.owner, None, "summary", model.label, reply.usage)
                first, rest = reply.text.strip().partition("\n")[::2]
                if rest.strip():
                    title, summary = one_line(first.removeprefix("Title:").strip('#*" '), 60), one_line(rest, 1000)
        async with runtime.db.transaction() as tx:
            # Only the first message's opening words give way: any other title was chosen, perhaps by the user.
            chosen = not rows or session.title != one_line(rows[0]["content"], 60)
            await archive.set_summary(tx, session.id, session.title if chosen else title, summary)

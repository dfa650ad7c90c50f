"""Keeps the search index current, and gives finished sessions a title and a summary."""

import logging
from typing import Any

from perdure.core import ids
from perdure.core import settings as config
from perdure.core.errors import SettingsError, UsageError
from perdure.core.text import one_line
from perdure.llm.errors import ModelError
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import with_model
from perdure.search import indexing, summaries
from perdure.store import archive, messages, search_index, sessions
from perdure.store.database import Row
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
    while True:
        # The excerpt commits with the claim, so it stands if the model fails or this worker dies.
        async with runtime.db.transaction() as tx:
            if not (claim := await archive.claim_for_summary(tx, settings.summarize_after)):
                return
            session = await sessions.get(tx, claim["session_id"])
            rows = await messages.visible(tx, session.id)
            await archive.set_summary(tx, session, summaries.excerpt(rows))
        if settings.model_summaries and rows and session.source != "eval":
            await _ask_its_model(runtime, session, rows)


async def _ask_its_model(runtime: Runtime, session: sessions.SessionRecord, rows: list[Row]) -> None:
    """The session's own model has seen it all already. No other is shown it, unless the user has named one."""
    turn = await runtime.turn(ids.turn_id(session.id, session.turn_count))
    try:
        now = config.load(runtime.home)
        settings = with_model(runtime, turn.settings.model_copy(update={"budget": now.budget}), now.search.title_model)
        if settings.model.provider == "local":
            return  # it serves one request at a time, and a turn would wait behind the summary
        request = summaries.summary_request(settings.model, rows)
        reply = await runtime.meter.aside(session.owner, "summary", settings, request)
    except (ModelError, UsageError) as error:
        log.info("%s keeps an excerpt as its summary: %s", session.id, error)
        return
    first, rest = reply.text.strip().partition("\n")[::2]
    if rest.strip():
        title = one_line(first.removeprefix("Title:").strip('#*" '), 60)
        async with runtime.db.transaction() as tx:
            await archive.set_summary(tx, session, one_line(rest, 1000))
            # Only the first message's opening words give way: any other title was chosen, perhaps by the user.
            await archive.replace_title(tx, session, one_line(rows[0]["content"], 60), title)

"""Gives a session that has fallen quiet a summary and a title."""

import logging

from perdure.core import settings as config
from perdure.core.errors import SettingsError, UsageError
from perdure.core.settings.search import SearchSettings
from perdure.core.text import one_line
from perdure.llm.errors import ModelError
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import with_model
from perdure.schemas.messages import StoredMessage
from perdure.search import summaries
from perdure.store import archive, messages, sessions, turns
from perdure.store.sessions import SessionRecord

log = logging.getLogger(__name__)


def _settings(runtime: Runtime) -> SearchSettings | None:
    try:
        return config.load(runtime.home).search
    except SettingsError:
        return None  # each new turn reports it


async def any_due(runtime: Runtime) -> bool:
    settings = _settings(runtime)
    return settings is not None and await archive.any_needs_summary(runtime.db, settings.summarize_after)


async def summarise_quiet_sessions(runtime: Runtime) -> int:
    count = 0
    while settings := _settings(runtime):
        # The excerpt commits with the claim, so it stands if the model fails or this worker dies.
        async with runtime.db.transaction() as tx:
            session_id = await archive.claim_for_summary(tx, settings.summarize_after)
            if not session_id:
                break
            session = await sessions.get(tx, session_id)
            transcript = await messages.visible(tx, session.id)
            await archive.set_summary(tx, session, summaries.excerpt(transcript))
        if settings.model_summaries and transcript and session.source != "eval":
            await _ask_its_model(runtime, session, transcript)
        count += 1
    return count


async def _ask_its_model(runtime: Runtime, session: SessionRecord, transcript: list[StoredMessage]) -> None:
    """The session's own model has seen it all already. No other is shown it, unless the user has named one."""
    turn = await runtime.turn(await turns.latest_id(runtime.db, session.id))
    try:
        now = config.load(runtime.home)
        settings = with_model(runtime, turn.settings.model_copy(update={"budget": now.budget}), now.search.title_model)
        if settings.model.provider == "local":
            return  # it serves one request at a time, and a turn would wait behind the summary
        request = summaries.summary_request(settings.model, transcript)
        reply = await runtime.meter.aside(session.owner, "summary", settings, request)
    except (ModelError, UsageError) as error:
        log.info("%s keeps an excerpt as its summary: %s", session.id, error)
        return

    first_line, _, summary = reply.text.strip().partition("\n")
    if not summary.strip():
        return
    title = one_line(first_line.removeprefix("Title:").strip('#*" '), 60)
    async with runtime.db.transaction() as tx:
        await archive.set_summary(tx, session, one_line(summary, 1000))
        # Only the first message's opening words give way: any other title was chosen, perhaps by the user.
        await archive.replace_title(tx, session, sessions.title_from(tx, transcript[0]["content"]), title)

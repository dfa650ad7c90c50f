"""What a chat is shown while a turn runs: its reply as it is written or, once it uses tools, one line of progress."""

import asyncio
import logging
import time
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime

from perdure.client import Client
from perdure.client.events import ApprovalEvent, ApprovalRequest, Payload, TextDelta, ToolCall, payload_of
from perdure.core.markers import SILENT
from perdure.core.secrets import Secrets
from perdure.core.text import one_line
from perdure.gateway.delivery import Courier
from perdure.gateway.faults import NotSentError
from perdure.schemas.gateway import Outgoing as OutboxEntry
from perdure.slash.markdown import code

log = logging.getLogger(__name__)
DRAFT_SECONDS = 1.5
LINE_SECONDS = 5  # before the line appears, and between its changes
TYPING_SECONDS = 4.5


@dataclass
class _Progress:
    began: datetime
    text: str = ""
    calls: int = 0
    doing: str = ""
    is_waiting: bool = False  # for an approval or an answer

    def add(self, payload: Payload | None) -> None:
        if isinstance(payload, TextDelta) and payload.offset <= len(self.text):
            self.text = self.text[: payload.offset] + payload.text
        elif isinstance(payload, ToolCall):
            self.calls += 1
            self.doing = payload.summary
        elif isinstance(payload, ApprovalEvent):
            self.is_waiting = isinstance(payload, ApprovalRequest)

    @property
    def seconds(self) -> float:
        return (datetime.now(UTC) - self.began).total_seconds()

    def line(self, secrets: Secrets) -> str:
        if self.is_waiting:
            return "Waiting for you."
        minutes = int(self.seconds // 60)
        elapsed = f" for {minutes} min" if minutes else ""
        return f"Working{elapsed}, step {self.calls}: {code(one_line(secrets.redact(self.doing), 100))}"

    def draft(self, secrets: Secrets) -> str:
        text = self.text.strip()
        if SILENT.startswith(text[: len(SILENT)]):
            return ""
        # The last word may be the first half of a key, which redaction would not know.
        key_characters = "-_:." + "".join(each for each in set(text) if each.isascii() and each.isalnum())
        return secrets.redact(text.rstrip(key_characters))


async def accompany(client: Client, courier: Courier, secrets: Secrets, entry: OutboxEntry) -> None:
    """None of it matters enough to be tried again."""
    progress = _Progress(entry.started_at or datetime.now(UTC))
    reading = asyncio.create_task(_read(client, entry, progress))
    shown = ""
    typing_at = 0.0
    line_at = 0.0
    drafting = True
    try:
        while not reading.done():
            if not progress.is_waiting and time.monotonic() - typing_at > TYPING_SECONDS:
                typing_at = time.monotonic()
                await courier.typing(entry)
            text = ""
            if not progress.calls:
                text = progress.draft(secrets)
            elif progress.seconds >= LINE_SECONDS and time.monotonic() - line_at >= LINE_SECONDS:
                line_at = time.monotonic()
                # The request itself says that it waits, so that is no reason to begin a line.
                text = progress.line(secrets) if shown or entry.draft or not progress.is_waiting else ""
            try:
                if drafting and text and text != shown and await courier.draft(entry, text, quiet=bool(progress.calls)):
                    shown = text
            except Exception as error:
                log.debug("%s: no draft: %s", entry.platform, error)
                drafting = isinstance(error, NotSentError)  # after any other, each try could leave a copy
            await asyncio.wait([reading], timeout=DRAFT_SECONDS)
        reading.result()
    finally:
        reading.cancel()


async def _read(client: Client, entry: OutboxEntry, progress: _Progress) -> None:
    assert entry.person and entry.turn_id, "an expected reply has a turn"
    async with aclosing(client.acting_for(entry.person).follow(entry.turn_id)) as events:
        async for event in events:
            progress.add(payload_of(event))

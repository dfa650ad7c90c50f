"""Sending to one chat: messages from the outbox, and the draft of a reply that is still being written."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from perdure.client import Client
from perdure.client.events import ApprovalEvent, ApprovalRequest, TextDelta, payload_of
from perdure.core.markers import SILENT
from perdure.core.secrets import Secrets
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.connection import Connection, back_off
from perdure.gateway.faults import NotSentError, RateLimitedError, RefusedError, UnconfirmedError, never_connected
from perdure.gateway.markup import pieces
from perdure.schemas.gateway import Delivery, DeliveryProgress
from perdure.schemas.gateway import Outgoing as OutboxEntry

log = logging.getLogger(__name__)
T = TypeVar("T")
DRAFT_SECONDS = 1.5
_TYPING_SECONDS = 4.5
_CALL_SECONDS = 120
_LOOK_SECONDS = 1
# The waits before a piece that may have arrived is sent again. After the last, it is given up.
UNCONFIRMED_PAUSES = (8, 20)


class _DroppedError(Exception):
    """The user took the message out of the outbox."""


@dataclass
class _LiveReply:
    """A reply as far as it has been written."""

    text: str = ""
    waiting: bool = False  # for an approval or an answer


class Courier:
    def __init__(self, client: Client, connection: Connection, secrets: Secrets) -> None:
        self._client = client
        self._connection = connection
        self._secrets = secrets
        self._sending = asyncio.Lock()  # a draft and its final text must not cross
        self._not_before = 0.0

    async def deliver(self, entry: OutboxEntry, adapter: Adapter[Any]) -> None:
        """Progress is stored after each piece, so a crash repeats one piece at most."""
        async with self._sending:
            with suppress(_DroppedError):
                try:
                    await self._send_pieces(entry, adapter)
                except RefusedError as error:
                    log.warning("%s refused a message to %s: %s", entry.platform, entry.chat, error)
                    await self._advance(entry, DeliveryProgress(state="failed", error=str(error)))

    async def _send_pieces(self, entry: OutboxEntry, adapter: Adapter[Any]) -> None:
        """A file is the last piece. One that stays unconfirmed does not hold back those after it."""
        delivery = await self._advance_pending(entry)
        texts = await asyncio.to_thread(self._pieces, entry.text, adapter)
        count = len(texts)
        if entry.file_name:
            count += 1
        for number in range(delivery.pieces_sent, count):
            progress = DeliveryProgress(pieces_sent=number + 1, unconfirmed_sends=0)
            try:
                if number < len(texts):
                    draft = delivery.draft if number == 0 else None
                    await self._send(entry, _text_piece(entry, texts, number), draft)
                elif entry.file_name:
                    await self._send_file(entry, entry.file_name)
            except UnconfirmedError as error:
                log.warning("%s did not confirm a message to %s: %s", entry.platform, entry.chat, error)
                progress.error = f"It may have arrived, so it is not sent again. {error}"
                if delivery.unconfirmed_piece is None:
                    progress.unconfirmed_piece = number
            delivery = await self._advance_pending(entry, progress)
        if delivery.unconfirmed_piece is None:
            await self._advance(entry, DeliveryProgress(state="sent"))
        else:
            await self._advance(entry, DeliveryProgress(state="failed"))

    async def accompany(self, entry: OutboxEntry) -> None:
        """Show typing and a draft while a turn runs. Neither matters enough to be tried again."""
        reply = _LiveReply()
        reading = asyncio.create_task(self._read(entry, reply))
        shown = ""
        typing_at = 0.0
        drafting = True
        try:
            while not reading.done():
                adapter = self._connection.adapter
                text = reply.text.strip()
                try:
                    if adapter and not reply.waiting and time.monotonic() - typing_at > _TYPING_SECONDS:
                        typing_at = time.monotonic()
                        await asyncio.wait_for(adapter.typing(_outgoing(entry, "typing")), 5)
                except Exception as error:
                    log.debug("%s: no typing: %s", entry.platform, error)
                try:
                    if drafting and adapter and adapter.edits and text and not SILENT.startswith(text[: len(SILENT)]):
                        shown = await self._draft(entry, adapter, text, shown)
                except Exception as error:
                    log.debug("%s: no draft: %s", entry.platform, error)
                    drafting = isinstance(error, NotSentError)  # after any other, each try could leave a copy
                await asyncio.wait([reading], timeout=DRAFT_SECONDS)
            reading.result()
        finally:
            reading.cancel()

    async def _read(self, entry: OutboxEntry, reply: _LiveReply) -> None:
        assert entry.person and entry.turn_id, "an expected reply has a turn"
        async with aclosing(self._client.acting_for(entry.person).follow(entry.turn_id)) as events:
            async for event in events:
                payload = payload_of(event)
                if isinstance(payload, TextDelta) and payload.offset <= len(reply.text):
                    reply.text = reply.text[: payload.offset] + payload.text
                elif isinstance(payload, ApprovalEvent):
                    reply.text = ""
                    reply.waiting = isinstance(payload, ApprovalRequest)
                    await self._leave_draft(entry)

    async def _leave_draft(self, entry: OutboxEntry) -> None:
        """An edit above a question would go unnoticed, so what follows one is a new message."""
        async with self._sending:
            delivery = await self._advance(entry)
            if delivery.state == "expected":
                await self._advance(entry, DeliveryProgress(draft=""))

    async def _draft(self, entry: OutboxEntry, adapter: Adapter[Any], text: str, shown: str) -> str:
        # The last word may be the first half of a key, which redaction would not know.
        key_characters = "-_:." + "".join(each for each in set(text) if each.isascii() and each.isalnum())
        whole_words = text[: adapter.limit].rstrip(key_characters)
        first = next(iter(self._pieces(self._secrets.redact(whole_words), adapter)), shown)
        async with self._sending:
            if first == shown or time.monotonic() < self._not_before:
                return shown
            delivery = await self._advance(entry)
            if delivery.state != "expected":
                return first
            message = _outgoing(entry, f"draft {uuid.uuid4()}", first)
            if draft := delivery.draft:
                await self._call(adapter, lambda each: each.edit(message, draft))
            else:
                sent = await self._call(adapter, lambda each: each.send(message))
                await self._advance(entry, DeliveryProgress(draft=sent))
        return first

    async def _send(self, entry: OutboxEntry, message: Outgoing, draft: str | None) -> None:
        if draft:
            try:
                return await self._insist(entry, lambda adapter: adapter.edit(message, draft))
            except RefusedError as error:
                log.info("%s: the draft cannot be edited, so the reply is sent anew: %s", entry.platform, error)
        await self._insist(entry, lambda adapter: adapter.send(message))

    async def _send_file(self, entry: OutboxEntry, name: str) -> None:
        file = File(name, await self._client.gateway.file(entry.id))
        try:
            await self._insist(entry, lambda adapter: adapter.send_file(_outgoing(entry, "file"), file))
        except RefusedError:
            await self._send(entry, _outgoing(entry, "no file", "A file could not be sent to this chat."), None)
            raise

    async def _insist(self, entry: OutboxEntry, action: Callable[[Adapter[Any]], Awaitable[object]]) -> None:
        """Try until the platform takes the piece, refuses it, or has left its fate open too often."""
        pauses = back_off()
        pause = 0.0
        while True:
            adapter = await self._wait(entry, pause)
            try:
                await self._call(adapter, action)
                return
            except (RefusedError, UnconfirmedError):
                raise
            except NotSentError as error:
                log.info("%s: sending will be tried again: %s", entry.platform, error)
                await self._advance_pending(entry, DeliveryProgress(error=str(error)))
                pause = next(pauses)
            except Exception as error:
                pause = await self._count_unconfirmed(entry, f"{type(error).__name__}: {error}")

    async def _count_unconfirmed(self, entry: OutboxEntry, reason: str) -> float:
        """Returns how long to wait before the next try. The count is stored, so a restart does not begin it anew."""
        delivery = await self._advance_pending(entry)
        earlier = delivery.unconfirmed_sends
        if earlier >= len(UNCONFIRMED_PAUSES):
            raise UnconfirmedError(reason)
        log.info("%s: a message may not have arrived, and will be sent again: %s", entry.platform, reason)
        await self._advance_pending(entry, DeliveryProgress(unconfirmed_sends=earlier + 1, error=reason))
        return UNCONFIRMED_PAUSES[earlier]

    async def _wait(self, entry: OutboxEntry, pause: float) -> Adapter[Any]:
        """Wait out a pause, a rate limit and a lost connection, while looking for the user's drop or retry."""
        until = time.monotonic() + pause
        while True:
            left = max(until, self._not_before) - time.monotonic()
            if left <= 0 and (adapter := self._connection.adapter):
                return adapter
            await asyncio.sleep(min(left, _LOOK_SECONDS) if left > 0 else 0.25)
            delivery = await self._advance_pending(entry)
            if not delivery.error:  # a retry clears it
                until = 0

    async def _call(self, adapter: Adapter[Any], action: Callable[[Adapter[Any]], Awaitable[T]]) -> T:
        await asyncio.sleep(self._not_before - time.monotonic())
        try:
            result = await asyncio.wait_for(action(adapter), _CALL_SECONDS)
        except Exception as error:
            if never_connected(error):
                raise NotSentError(f"The platform cannot be reached. {type(error).__name__}: {error}") from None
            fault = adapter.fault(error)
            if isinstance(fault, RateLimitedError):
                self._not_before = time.monotonic() + min(fault.seconds, 3600)
            raise fault from None
        self._not_before = time.monotonic() + adapter.pace
        return result

    @staticmethod
    def _pieces(text: str, adapter: Adapter[Any]) -> list[str]:
        return pieces(text, adapter.dialect, adapter.limit, adapter.measure)

    async def _advance(self, entry: OutboxEntry, progress: DeliveryProgress | None = None) -> Delivery:
        """Store any progress, and return how the delivery stands."""
        return await self._client.gateway.advance(entry.id, progress or DeliveryProgress())

    async def _advance_pending(self, entry: OutboxEntry, progress: DeliveryProgress | None = None) -> Delivery:
        delivery = await self._advance(entry, progress)
        if delivery.state != "pending":
            raise _DroppedError
        return delivery


def _text_piece(entry: OutboxEntry, texts: list[str], number: int) -> Outgoing:
    """The last piece of an approval's request carries the buttons."""
    message = _outgoing(entry, str(number), texts[number])
    if entry.approval and number == len(texts) - 1:
        return replace(message, buttons={"Approve": f"/approve {entry.approval}", "Deny": f"/deny {entry.approval}"})
    return message


def _outgoing(entry: OutboxEntry, part: str, text: str = "") -> Outgoing:
    return Outgoing(entry.chat, uuid.uuid5(entry.id, part).hex, text, entry.context)

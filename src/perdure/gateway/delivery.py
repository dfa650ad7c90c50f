"""Sending to one chat: messages from the outbox, and the draft of a reply that is still being written."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from perdure.client import Client
from perdure.core.errors import PerdureError, UnavailableError
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.connection import Connection, back_off
from perdure.gateway.faults import NotSentError, RateLimitedError, RefusedError, UnconfirmedError, never_connected
from perdure.gateway.markup import pieces
from perdure.schemas.gateway import Delivery, DeliveryProgress
from perdure.schemas.gateway import Outgoing as OutboxEntry
from perdure.slash.markdown import code, plain

log = logging.getLogger(__name__)
T = TypeVar("T")
_CALL_SECONDS = 120
_LOOK_SECONDS = 1
_TYPING_CALL_SECONDS = 5
# The waits before a piece that may have arrived is sent again. After the last, it is given up.
UNCONFIRMED_PAUSES = (8, 20)


class _DroppedError(Exception):
    """The user took the message out of the outbox."""


class Courier:
    def __init__(self, client: Client, connection: Connection) -> None:
        self._client = client
        self._connection = connection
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
        # The edit of a draft makes no sound, so the end of a long task is a new message.
        draft = delivery.draft if texts and not entry.is_long else None
        for number in range(delivery.pieces_sent, count):
            progress = DeliveryProgress(pieces_sent=number + 1, unconfirmed_sends=0)
            try:
                if number < len(texts):
                    piece = _text_piece(entry, texts, number)
                    progress.message_id = await self._send(entry, piece, draft if number == 0 else None)
                elif entry.file_name:
                    await self._send_file(entry, entry.file_name)
            except UnconfirmedError as error:
                log.warning("%s did not confirm a message to %s: %s", entry.platform, entry.chat, error)
                progress.error = f"It may have arrived, so it is not sent again. {error}"
                if delivery.unconfirmed_piece is None:
                    progress.unconfirmed_piece = number
            delivery = await self._advance_pending(entry, progress)
        if delivery.draft and not draft:
            await self._remove_draft(entry, delivery.draft)
        if entry.turn_id:
            await self._enclose(entry)
        if delivery.unconfirmed_piece is None:
            await self._advance(entry, DeliveryProgress(state="sent", may_yet_fail=adapter.fails_late))
        else:
            await self._advance(entry, DeliveryProgress(state="failed"))

    async def _enclose(self, entry: OutboxEntry) -> None:
        try:
            await self._client.gateway.enclose(entry.id)
        except UnavailableError:
            raise
        except PerdureError as error:  # it must not hold up the chat
            log.warning("%s: a reply's files are not sent: %s", entry.platform, error)

    async def typing(self, entry: OutboxEntry) -> None:
        try:
            if adapter := self._connection.adapter:
                await asyncio.wait_for(adapter.typing(_outgoing(entry, "typing")), _TYPING_CALL_SECONDS)
        except Exception as error:
            log.debug("%s: no typing: %s", entry.platform, error)

    async def draft(self, entry: OutboxEntry, markdown: str, quiet: bool) -> bool:
        """Show a text's start in the one message that stands for a running turn. Returns whether that was done."""
        adapter = self._connection.adapter
        if not adapter or not adapter.edits:
            return False
        first = next(iter(self._pieces(markdown[: adapter.limit], adapter)), "")
        async with self._sending:
            if not first or time.monotonic() < self._not_before:
                return False
            delivery = await self._advance(entry)
            if delivery.state != "expected":
                return True
            message = replace(_outgoing(entry, f"draft {uuid.uuid4()}", first), quiet=quiet)
            if draft := delivery.draft:
                await self._call(adapter, lambda each: each.edit(message, draft))
            else:
                sent = await self._call(adapter, lambda each: each.send(message))
                await self._advance(entry, DeliveryProgress(draft=sent))
        return True

    async def _remove_draft(self, entry: OutboxEntry, draft: str) -> None:
        try:
            if adapter := self._connection.adapter:
                await self._call(adapter, lambda each: each.delete(_outgoing(entry, "no draft"), draft))
        except Exception as error:
            log.info("%s: a draft stays: %s", entry.platform, error)

    async def _send(self, entry: OutboxEntry, message: Outgoing, draft: str | None) -> str | None:
        if draft:
            try:
                await self._insist(entry, lambda adapter: adapter.edit(message, draft))
                return draft
            except RefusedError as error:
                log.info("%s: the draft cannot be edited, so the reply is sent anew: %s", entry.platform, error)
        sent = await self._insist(entry, lambda adapter: adapter.send(message))
        if draft:
            await self._remove_draft(entry, draft)
        return sent

    async def _send_file(self, entry: OutboxEntry, name: str) -> None:
        file = File(name, await self._client.gateway.file(entry.id))
        message = _outgoing(entry, "file")
        try:
            if problem := self._connection.settings.file_problem(len(file.content)):
                raise RefusedError(problem)
            if file.voice_seconds is None:
                await self._insist(entry, lambda adapter: adapter.send_file(message, file))
            else:
                await self._insist(entry, lambda adapter: adapter.send_voice(message, file))
        except RefusedError as error:
            adapter = await self._wait(entry, 0)
            [text, *_] = self._pieces(f"{code(name)} could not be sent: {plain(str(error), 300)}", adapter)
            await self._send(entry, _outgoing(entry, "no file", text), None)
            raise

    async def _insist(self, entry: OutboxEntry, action: Callable[[Adapter[Any]], Awaitable[T]]) -> T:
        """Try until the platform takes the piece, refuses it, or has left its fate open too often."""
        pauses = back_off()
        pause = 0.0
        while True:
            adapter = await self._wait(entry, pause)
            try:
                return await self._call(adapter, action)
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
            return await asyncio.wait_for(action(adapter), _CALL_SECONDS)
        except Exception as error:
            if never_connected(error):
                raise NotSentError(f"The platform cannot be reached. {type(error).__name__}: {error}") from None
            fault = adapter.fault(error)
            if isinstance(fault, RateLimitedError):
                self._not_before = time.monotonic() + min(fault.seconds, 3600)
            raise fault from None
        finally:  # a platform counts the calls that fail too
            self._not_before = max(self._not_before, time.monotonic() + adapter.pace)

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
    return Outgoing(
        entry.chat, uuid.uuid5(entry.id, part).hex, text, entry.context, quiet=entry.quiet, tracker=str(entry.id)
    )

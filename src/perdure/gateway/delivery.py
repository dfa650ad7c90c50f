"""Sending to one chat: messages from the outbox, and the draft of a reply that is still being written."""

import asyncio
import base64
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

from perdure.client import Client
from perdure.core.secrets import Secrets
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.connection import Connection, back_off
from perdure.gateway.faults import NotSentError, RateLimitedError, RefusedError, UnconfirmedError, never_connected
from perdure.gateway.markup import pieces

log = logging.getLogger(__name__)
Row = dict[str, Any]
DRAFT_SECONDS = 1.5
_TYPING_SECONDS = 4.5
_CALL_SECONDS = 120
_LOOK_SECONDS = 1
# The waits before a piece that may have arrived is sent again. After the last, it is given up.
UNCONFIRMED_PAUSES = (8, 20)


class _DroppedError(Exception):
    """The user took the message out of the outbox."""


class Courier:
    def __init__(self, client: Client, connection: Connection, secrets: Secrets) -> None:
        self._client = client
        self._connection = connection
        self._secrets = secrets
        self._sending = asyncio.Lock()  # a draft and its final text must not cross
        self._not_before = 0.0

    async def deliver(self, row: Row, adapter: Adapter[Any]) -> None:
        """Progress is stored after each piece, so a crash repeats one piece at most."""
        async with self._sending:
            with suppress(_DroppedError):
                try:
                    await self._send_pieces(row, adapter)
                except RefusedError as error:
                    log.warning("%s refused a message to %s: %s", row["platform"], row["chat"], error)
                    await self._advance(row, state="failed", error=str(error))

    async def _send_pieces(self, row: Row, adapter: Adapter[Any]) -> None:
        """A file is the last piece. One that stays unconfirmed does not hold back those after it."""
        stands = await self._advance_pending(row)
        texts = await asyncio.to_thread(self._pieces, row["text"], adapter)
        buttons = {"Approve": f"/approve {row['approval']}", "Deny": f"/deny {row['approval']}"}
        for number in range(stands["pieces_sent"], len(texts) + bool(row["file_name"])):
            progress: Row = {"pieces_sent": number + 1, "unconfirmed_sends": 0}
            try:
                if number == len(texts):
                    await self._send_file(row)
                else:
                    message = _outgoing(row, str(number), texts[number])
                    if row["approval"] and number == len(texts) - 1:
                        message = replace(message, buttons=buttons)
                    await self._send(row, message, stands["draft"] if number == 0 else None)
            except UnconfirmedError as error:
                log.warning("%s did not confirm a message to %s: %s", row["platform"], row["chat"], error)
                progress["error"] = f"It may have arrived, so it is not sent again. {error}"
                if stands["unconfirmed_piece"] is None:
                    progress["unconfirmed_piece"] = number
            stands = await self._advance_pending(row, **progress)
        await self._advance(row, state="sent" if stands["unconfirmed_piece"] is None else "failed")

    async def accompany(self, row: Row) -> None:
        """Show typing and a draft while a turn runs. Neither matters enough to be tried again."""
        seen: Row = {"text": "", "waiting": False}
        reading = asyncio.create_task(self._read(row, seen))
        shown = ""
        typed = 0.0
        drafting = True
        try:
            while not reading.done():
                adapter = self._connection.adapter
                text = seen["text"].strip()
                try:
                    if adapter and not seen["waiting"] and time.monotonic() - typed > _TYPING_SECONDS:
                        typed = time.monotonic()
                        await asyncio.wait_for(adapter.typing(_outgoing(row, "typing")), 5)
                except Exception as error:
                    log.debug("%s: no typing: %s", row["platform"], error)
                try:
                    if drafting and adapter and adapter.edits and text and not "[SILENT]".startswith(text[:8]):
                        shown = await self._draft(row, adapter, text, shown)
                except Exception as error:
                    log.debug("%s: no draft: %s", row["platform"], error)
                    drafting = isinstance(error, NotSentError)  # after any other, each try could leave a copy
                await asyncio.wait([reading], timeout=DRAFT_SECONDS)
            reading.result()
        finally:
            reading.cancel()

    async def _read(self, row: Row, seen: Row) -> None:
        async with aclosing(self._client.acting_for(row["person"]).follow(row["turn_id"])) as events:
            async for event in events:
                if event.kind == "text" and event.data["offset"] <= len(seen["text"]):
                    seen["text"] = seen["text"][: event.data["offset"]] + event.data["text"]
                elif event.kind in ("approval", "decision"):
                    seen.update(text="", waiting=event.kind == "approval")
                    # An edit above the question would go unnoticed, so what follows is a new message.
                    async with self._sending:
                        if (await self._advance(row))["state"] == "expected":
                            await self._advance(row, draft="")

    async def _draft(self, row: Row, adapter: Adapter[Any], text: str, shown: str) -> str:
        # The last word may be the first half of a key, which redaction would not know.
        whole_words = text[: adapter.limit].rstrip(
            "-_:." + "".join(c for c in set(text) if c.isascii() and c.isalnum())
        )
        first = next(iter(self._pieces(self._secrets.redact(whole_words), adapter)), shown)
        async with self._sending:
            if first == shown or time.monotonic() < self._not_before:
                return shown
            stands = await self._advance(row)
            message = _outgoing(row, f"draft {uuid.uuid4()}", first)
            if stands["state"] == "expected" and stands["draft"]:
                await self._call(adapter, lambda each: each.edit(message, stands["draft"]))
            elif stands["state"] == "expected":
                await self._advance(row, draft=await self._call(adapter, lambda each: each.send(message)))
        return first

    async def _send(self, row: Row, message: Outgoing, draft: str | None) -> None:
        if draft:
            try:
                return await self._insist(row, lambda adapter: adapter.edit(message, draft))
            except RefusedError as error:
                log.info("%s: the draft cannot be edited, so the reply is sent anew: %s", row["platform"], error)
        await self._insist(row, lambda adapter: adapter.send(message))

    async def _send_file(self, row: Row) -> None:
        file = File(row["file_name"], base64.b64decode(await self._client.get(f"/v1/gateway/outbox/{row['id']}/file")))
        try:
            await self._insist(row, lambda adapter: adapter.send_file(_outgoing(row, "file"), file))
        except RefusedError:
            await self._send(row, _outgoing(row, "no file", "A file could not be sent to this chat."), None)
            raise

    async def _insist(self, row: Row, action: Callable[[Adapter[Any]], Awaitable[object]]) -> None:
        """Try until the platform takes the piece, refuses it, or has left its fate open too often."""
        pauses = back_off()
        pause = 0.0
        while True:
            adapter = await self._wait(row, pause)
            try:
                await self._call(adapter, action)
                return
            except (RefusedError, UnconfirmedError):
                raise
            except NotSentError as error:
                log.info("%s: sending will be tried again: %s", row["platform"], error)
                await self._advance_pending(row, error=str(error))
                pause = next(pauses)
            except Exception as error:
                pause = await self._count_unconfirmed(row, f"{type(error).__name__}: {error}")

    async def _count_unconfirmed(self, row: Row, reason: str) -> float:
        """Returns how long to wait before the next try. The count is stored, so a restart does not begin it anew."""
        earlier: int = (await self._advance_pending(row))["unconfirmed_sends"]
        if earlier >= len(UNCONFIRMED_PAUSES):
            raise UnconfirmedError(reason)
        log.info("%s: a message may not have arrived, and will be sent again: %s", row["platform"], reason)
        await self._advance_pending(row, unconfirmed_sends=earlier + 1, error=reason)
        return UNCONFIRMED_PAUSES[earlier]

    async def _wait(self, row: Row, pause: float) -> Adapter[Any]:
        """Wait out a pause, a rate limit and a lost connection, while looking for the user's drop or retry."""
        until = time.monotonic() + pause
        while True:
            left = max(until, self._not_before) - time.monotonic()
            if left <= 0 and (adapter := self._connection.adapter):
                return adapter
            await asyncio.sleep(min(left, _LOOK_SECONDS) if left > 0 else 0.25)
            if not (await self._advance_pending(row))["error"]:  # a retry clears it
                until = 0

    async def _call(self, adapter: Adapter[Any], action: Callable[[Adapter[Any]], Awaitable[Any]]) -> Any:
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

    async def _advance(self, row: Row, **progress: Any) -> Row:
        return dict(await self._client.request("POST", f"/v1/gateway/outbox/{row['id']}", progress, repeatable=True))

    async def _advance_pending(self, row: Row, **progress: Any) -> Row:
        stands = await self._advance(row, **progress)
        if stands["state"] != "pending":
            raise _DroppedError
        return stands


def _outgoing(row: Row, part: str, text: str = "") -> Outgoing:
    return Outgoing(row["chat"], uuid.uuid5(uuid.UUID(row["id"]), part).hex, text, row["context"])

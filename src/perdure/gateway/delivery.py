"""Sending to one chat: messages from the outbox, and the draft of a reply that is still being written."""

import asyncio
import base64
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from perdure.client import Client
from perdure.core.secrets import Secrets
from perdure.gateway.adapter import Adapter, File, Outgoing, RateLimitedError, RefusedError
from perdure.gateway.connection import Connection, back_off
from perdure.gateway.markup import pieces

log = logging.getLogger(__name__)
Row = dict[str, Any]
DRAFT_SECONDS = 1.5
_TYPING_SECONDS = 4.5
_CALL_SECONDS = 120


class Courier:
    def __init__(self, client: Client, connection: Connection, secrets: Secrets) -> None:
        self._client, self._connection, self._secrets = client, connection, secrets
        self._sending = asyncio.Lock()  # a draft and its final text must not cross
        self._not_before = 0.0

    async def deliver(self, row: Row, adapter: Adapter[Any]) -> None:
        """Progress is stored after each piece, so a crash repeats one piece at most."""
        async with self._sending:
            stands = await self._advance(row)
            if stands["state"] != "pending":
                return
            texts = await asyncio.to_thread(self._pieces, row["text"], adapter)
            buttons = {"Approve": f"/approve {row['approval']}", "Deny": f"/deny {row['approval']}"}
            try:
                for number in range(stands["pieces_sent"], len(texts)):
                    message = _outgoing(row, str(number), texts[number])
                    if row["approval"] and number == len(texts) - 1:
                        message = replace(message, buttons=buttons)
                    await self._send(row, message, stands["draft"] if number == 0 else None)
                    await self._advance(row, pieces_sent=number + 1)
                if row["file_name"]:
                    await self._send_file(row)
            except RefusedError as error:
                log.warning("%s refused a message to %s: %s", row["platform"], row["chat"], error)
                await self._advance(row, state="failed", error=str(error))
            else:
                await self._advance(row, state="sent")

    async def accompany(self, row: Row) -> None:
        """Show typing and a draft while a turn runs. Neither matters enough to be tried again."""
        seen: Row = {"text": "", "waiting": False}
        reading = asyncio.create_task(self._read(row, seen))
        shown, typed = "", 0.0
        try:
            while not reading.done():
                adapter, text = self._connection.adapter, seen["text"].strip()
                try:
                    if adapter and not seen["waiting"] and time.monotonic() - typed > _TYPING_SECONDS:
                        typed = time.monotonic()
                        await asyncio.wait_for(adapter.typing(_outgoing(row, "typing")), 5)
                    if adapter and adapter.edits and text and not "[SILENT]".startswith(text[:8]):
                        shown = await self._draft(row, adapter, text, shown)
                except Exception as error:
                    log.debug("%s: no draft: %s", row["platform"], error)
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
        for pause in back_off():
            if not (adapter := self._connection.adapter):
                await asyncio.sleep(0.25)
                continue
            try:
                await self._call(adapter, action)
                return
            except RefusedError:
                raise
            except Exception as error:
                log.info("%s: sending will be tried again: %r", row["platform"], error)
                await self._advance(row, error=f"{type(error).__name__}: {error}")
                await asyncio.sleep(pause)

    async def _call(self, adapter: Adapter[Any], action: Callable[[Adapter[Any]], Awaitable[Any]]) -> Any:
        await asyncio.sleep(self._not_before - time.monotonic())
        try:
            result = await asyncio.wait_for(action(adapter), _CALL_SECONDS)
        except Exception as error:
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


def _outgoing(row: Row, part: str, text: str = "") -> Outgoing:
    return Outgoing(row["chat"], uuid.uuid5(uuid.UUID(row["id"]), part).hex, text, row["context"])

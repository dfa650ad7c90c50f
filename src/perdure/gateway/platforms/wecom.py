"""WeCom: an AI bot on a long connection. A chat is a user id or a group's chat id."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from aibot import WSClient, WSClientOptions

from perdure.core.markers import VOICE_MEMO
from perdure.core.settings.gateway import WeCom
from perdure.gateway import markup
from perdure.gateway.adapter import Adapter, Outgoing
from perdure.gateway.faults import NotSentError, RateLimitedError, RefusedError
from perdure.schemas.gateway import Attachment, Incoming, Quote

_TOO_FAST = ("45009", "45033", "846607")


class _Quiet:
    """The library would print every frame, the secret included."""

    def __getattr__(self, _: str) -> Any:
        return lambda *_: None


def _read(body: dict[str, Any]) -> tuple[str, list[Attachment]]:
    items = body["mixed"]["msg_item"] if body["msgtype"] == "mixed" else [body]
    parts = [item.get(item["msgtype"], {}) for item in items]
    text = "\n".join(part["content"] for part in parts if "content" in part)
    if body["msgtype"] == "voice":  # WeCom transcribes it itself
        text = f"{VOICE_MEMO} {text}"
    return text, [Attachment(reference=f"{part['url']} {part.get('aeskey', '')}") for part in parts if "url" in part]


class WeComAdapter(Adapter[WeCom]):
    limit = 4096
    measure = staticmethod(markup.utf8_bytes)
    dialect = markup.MARKDOWN
    pace = 2  # 30 messages a minute

    async def listen(self) -> None:
        login = {"bot_id": self.settings.bot_id, "secret": self.keys["WECOM_SECRET"], "ws_url": self.settings.base_url}
        self._client = client = WSClient(WSClientOptions(**login, max_reconnect_attempts=0, logger=_Quiet()))
        events: asyncio.Queue[Any] = asyncio.Queue()
        client.on("authenticated", self.inbox.connected)
        client.on("message", events.put_nowait)
        client.on("error", events.put_nowait)
        try:
            await client.connect()
            while client.is_connected or not events.empty():  # the library tells nobody of an orderly close
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.5):
                        event = await events.get()
                    if isinstance(event, Exception):
                        raise ConnectionError(str(event))
                    await self._message(event["body"])
        finally:
            client.disconnect()

    async def _message(self, body: dict[str, Any]) -> None:
        account = body["from"]["userid"]
        group = body["chatid"] if body["chattype"] == "group" else None
        text, files = _read(body)
        incoming = Incoming(
            chat=group or account,
            id=body["msgid"],
            account=account,
            text=re.sub(r"^@\S+\s*", "", text) if group else text,
            group=group,
            addressed=True,  # the bot is sent no other group messages
            attachments=files,
            unsupported="" if text or files else "that kind of message",
        )
        if earlier := body.get("quote"):
            text, files = _read(earlier)
            incoming.reply_to = Quote(text=text, attachments=files)
        await self.inbox.receive(incoming)

    async def send(self, message: Outgoing) -> None:
        await self._client.send_message(message.chat, {"msgtype": "markdown", "markdown": {"content": message.text}})

    async def download(self, attachment: Attachment) -> bytes:
        url, _, key = attachment.reference.partition(" ")
        return bytes((await self._client.download_file(url, key or None))[0])

    def fault(self, error: Exception) -> Exception:
        if "WebSocket not connected" in str(error):
            return NotSentError(str(error))
        if not (found := re.search(r"errcode=(\d+)", str(error))):
            return error
        if found[1] in _TOO_FAST:
            return RateLimitedError(30)
        return RefusedError(str(error))

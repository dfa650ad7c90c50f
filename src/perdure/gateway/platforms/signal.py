"""Signal: a signal-cli-rest-api server in json-rpc mode. A chat is a phone number, a UUID or group.ID."""

import base64
import json
import re
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp

# The public SignalBot has its own reconnection, storage and handlers, which would duplicate the gateway's.
from signalbot._client.signal_api import SignalAPI
from signalbot._generated import SendMessageV2, TypingIndicatorRequest
from signalbot.client import ConnectionMode

from perdure.core.chat import Attachment, Incoming
from perdure.core.settings.gateway import Signal
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing, http_fault


class SignalAdapter(Adapter[Signal]):
    limit, measure = 2000, staticmethod(markup.utf8_bytes)  # a longer text travels as an attachment

    async def listen(self) -> None:
        self._base, self._number = self.settings.base_url.rstrip("/"), self.settings.canonical(self.settings.number)
        url = urlsplit(self._base)
        mode = ConnectionMode.HTTPS_ONLY if url.scheme == "https" else ConnectionMode.HTTP_ONLY
        self._api = SignalAPI(url.netloc + url.path, self._number, connection_mode=mode)
        try:
            async with (
                aiohttp.ClientSession() as http,
                http.ws_connect(f"{self._base}/v1/receive/{self._number}", heartbeat=30) as socket,
            ):
                self.inbox.connected()
                async for frame in socket:
                    await self._message(json.loads(frame.data).get("envelope", {}))
        finally:
            await self._api.close()

    async def _message(self, envelope: dict[str, Any]) -> None:
        if not (data := envelope.get("dataMessage")):
            return
        account = envelope.get("sourceNumber") or envelope["sourceUuid"]
        group = (data.get("groupInfo") or {}).get("groupId")
        group = group and f"group.{base64.b64encode(group.encode()).decode()}"
        named = [each.get("number") for each in data.get("mentions") or []]
        await self.inbox.receive(
            Incoming(
                chat=group or account,
                id=f"{account} {envelope['timestamp']}",
                account=account,
                name=envelope.get("sourceName") or "",
                text=(data.get("message") or "").replace("\ufffc", ""),  # where a mention was
                group=group,
                addressed=self._number in (*named, (data.get("quote") or {}).get("authorNumber")),
                attachments=[
                    Attachment(
                        reference=each["id"], name=each.get("filename") or each["id"], media_type=each["contentType"]
                    )
                    for each in data.get("attachments") or []
                ],
            )
        )

    async def send(self, message: Outgoing) -> None:
        await self._api.messages.send(
            SendMessageV2(number=self._number, recipients=[message.chat], message=message.text)
        )

    async def typing(self, message: Outgoing) -> None:
        await self._api.messages.start_typing(TypingIndicatorRequest(recipient=message.chat))

    async def send_file(self, message: Outgoing, file: File) -> None:
        name, content = re.sub("[;,]", "_", file.name), base64.b64encode(file.content).decode()
        files = [f"data:{file.media_type};filename={name};base64,{content}"]
        await self._api.messages.send(
            SendMessageV2(number=self._number, recipients=[message.chat], message="", base64_attachments=files)
        )

    async def download(self, attachment: Attachment) -> bytes:
        return await web.fetch(f"{self._base}/v1/attachments/{quote(attachment.reference, safe='')}")

    def fault(self, error: Exception) -> Exception:
        cause = error.__cause__
        return (
            http_fault(cause.status, cause.message, cause.headers)
            if isinstance(cause, aiohttp.ClientResponseError)
            else error
        )

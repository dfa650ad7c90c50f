"""Signal: a signal-cli-rest-api server in json-rpc mode. A chat is a phone number, a UUID or group.ID."""

import base64
import json
import re
from typing import Any
from urllib.parse import quote

import aiohttp

from perdure.core.settings.gateway import Signal
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, PlatformError, RefusedError
from perdure.schemas.gateway import Attachment, Incoming

# The server answers 400 to every failure but a rate limit, so only its words, or signal-cli's, tell them apart.
_NEVER = re.compile(
    r"Couldn't process request|Invalid (identifier|phone number|group|Signal group|recipient)|AttachmentInvalid"
    r"|is not registered|Unregistered user|untrusted|Group not found|not a member in group|not allowed to send",
    re.I,
)
_OFFLINE = re.compile(
    r"Failed to send message"  # signal-cli cannot reach Signal
    r"|write tcp|not registered with JSON-RPC|Specified account does not exist"  # signal-cli is not up yet
)


class SignalAdapter(Adapter[Signal]):
    limit = 2000
    measure = staticmethod(markup.utf8_bytes)  # a longer text travels as an attachment

    async def listen(self) -> None:
        self._base = self.settings.base_url.rstrip("/")
        self._number = self.settings.canonical(self.settings.number)
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(f"{self._base}/v1/receive/{self._number}", heartbeat=30) as socket,
        ):
            self.inbox.connected()
            async for frame in socket:
                await self._message(json.loads(frame.data).get("envelope", {}))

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

    async def _post(self, message: Outgoing, attachments: list[str]) -> None:
        """Only the status counts: the answer is an object up to version 0.100 of the server, and a list after it."""
        body = {
            "number": self._number,
            "recipients": [message.chat],
            "message": message.text,
            "base64_attachments": attachments,
        }
        await web.submit("POST", f"{self._base}/v2/send", json=body)

    async def send(self, message: Outgoing) -> None:
        await self._post(message, [])

    async def typing(self, message: Outgoing) -> None:
        await web.submit("PUT", f"{self._base}/v1/typing-indicator/{self._number}", json={"recipient": message.chat})

    async def send_file(self, message: Outgoing, file: File) -> None:
        name = re.sub("[;,]", "_", file.name)
        content = base64.b64encode(file.content).decode()
        await self._post(message, [f"data:{file.media_type};filename={name};base64,{content}"])

    async def download(self, attachment: Attachment) -> bytes:
        return await web.fetch(f"{self._base}/v1/attachments/{quote(attachment.reference, safe='')}")

    def fault(self, error: Exception) -> Exception:
        if not isinstance(error, RefusedError) or _NEVER.search(str(error)):
            return error
        if error.status == 404 or _OFFLINE.search(str(error)):  # a 404 is from a proxy whose server is away
            return NotSentError(str(error))
        if error.status == 400:
            return PlatformError(str(error))
        return error

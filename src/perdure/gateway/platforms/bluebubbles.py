"""iMessage: a BlueBubbles server. It signs nothing, so its webhook's address holds a secret. A chat is a GUID."""

import re
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote

import aiohttp
from aiohttp.web import Request, Response

from perdure.core.settings.gateway import BlueBubbles
from perdure.gateway import web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, PlatformError, UnconfirmedError
from perdure.gateway.history import MOST_MESSAGES, History
from perdure.schemas.gateway import Attachment, Incoming, Quote

# The server's own failure, and a proxy that tired of waiting for it.
_AFTER_SENDING = (500, 504, 524)


class BlueBubblesAdapter(Adapter[BlueBubbles]):
    limit = 4000

    async def listen(self) -> None:
        self._base = f"{self.settings.base_url.rstrip('/')}/api/v1"
        self._login = {"password": self.keys["BLUEBUBBLES_PASSWORD"]}
        await web.call("GET", f"{self._base}/ping", params=self._login)
        self._history = History(self.inbox, self.fault)
        catch_up = partial(self._history.catch_up, self._read_since, ["iMessage"])
        await web.serve_webhook(self.settings, self.inbox, self._webhook, catch_up)

    async def _webhook(self, request: Request) -> Response:
        web.require_signature(request.query.get("secret"), self.keys["BLUEBUBBLES_WEBHOOK_SECRET"])
        event = await request.json()
        if event["type"] == "new-message":
            await self._message(event["data"])
            await self._history.advance()
        elif event["type"] == "updated-message" and event["data"].get("dateEdited") and not event["data"]["isFromMe"]:
            await self._message(await self._find(event["data"]["guid"]), is_edit=True)  # an update names no chat
        return Response()

    async def _read_since(self, _: str, since: datetime) -> None:
        after = int(since.timestamp() * 1000)
        query = {"after": after, "sort": "ASC", "limit": MOST_MESSAGES, "with": ["chats", "attachments"]}
        for data in (await web.call("POST", f"{self._base}/message/query", params=self._login, json=query))["data"]:
            await self._message(data)

    async def _find(self, guid: str) -> Any:
        query = self._login | {"with": "chats,attachments"}
        return (await web.call("GET", f"{self._base}/message/{quote(guid, safe='')}", params=query))["data"]

    async def _message(self, data: dict[str, Any], is_edit: bool = False) -> None:
        # The sender of an SMS can be forged. An associated message is a tapback, and an item a change to a group.
        is_written = not (data["isFromMe"] or data.get("associatedMessageGuid") or data.get("itemType"))
        if not is_written or (data.get("handle") or {}).get("service") != "iMessage" or not data["chats"]:
            return
        chat = data["chats"][0]["guid"]
        rest, woken = re.subn(rf"^@?{re.escape(self.settings.wake_word)}\b[,:]?", "", _text(data), flags=re.I)
        group = None if ";-;" in chat else chat
        incoming = Incoming(
            chat=chat,
            id=f"{data['guid']} edit {data['dateEdited']}" if is_edit else data["guid"],
            account=data["handle"]["address"],
            text=rest if group else _text(data),
            group=group,
            addressed=bool(woken),
            attachments=_attachments(data),
            reply_to=Quote(id=data["threadOriginatorGuid"]) if data.get("threadOriginatorGuid") else None,
            edits=data["guid"] if is_edit else "",
        )
        if data.get("balloonBundleId") and not incoming.is_readable:
            incoming.unsupported = "a message from an iMessage app"
        await self.inbox.receive(incoming)

    async def look_up(self, message: Incoming, message_id: str) -> Quote:
        data = await self._find(message_id)
        author = (data.get("handle") or {}).get("address", "")
        return Quote(author=author, by_agent=data["isFromMe"], text=_text(data), attachments=_attachments(data))

    async def send(self, message: Outgoing) -> None:
        body = {"chatGuid": message.chat, "tempGuid": message.key, "message": message.text}
        await web.submit("POST", f"{self._base}/message/text", params=self._login, json=body)

    async def send_file(self, message: Outgoing, file: File) -> None:
        form = aiohttp.FormData({"chatGuid": message.chat, "tempGuid": message.key, "name": file.name})
        form.add_field("attachment", file.content, filename=file.name, content_type=file.media_type)
        await web.submit("POST", f"{self._base}/message/attachment", params=self._login, data=form)

    async def download(self, attachment: Attachment) -> bytes:
        url = f"{self._base}/attachment/{quote(attachment.reference, safe='')}/download"
        return await web.fetch(url, params=self._login)

    def fault(self, error: Exception) -> Exception:
        """The server hands a message to Messages, and then looks for it in that app's database for two minutes.

        If it does not find it there it answers 500, although the message has usually arrived.
        """
        if isinstance(error, TimeoutError):
            return UnconfirmedError("BlueBubbles did not answer in time.")
        if not isinstance(error, PlatformError):
            return error
        if error.status in _AFTER_SENDING or "is already queued to be sent" in str(error):
            return UnconfirmedError(str(error))
        if error.status == 404:  # from a tunnel whose server is away
            return NotSentError(str(error))
        return error


def _text(data: dict[str, Any]) -> str:
    return (data.get("text") or "").replace("\ufffc", "")  # where an attachment was


def _attachments(data: dict[str, Any]) -> list[Attachment]:
    """A link's preview is an attachment too. A location and a contact are vCard files."""
    return [
        Attachment(
            reference=each["guid"],
            name=each["transferName"],
            media_type=each.get("mimeType") or "",
            is_voice=each["transferName"].startswith("Audio Message"),
        )
        for each in data.get("attachments") or []
        if not each["transferName"].endswith(".pluginPayloadAttachment")
    ]

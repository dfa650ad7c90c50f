"""iMessage: a BlueBubbles server. It signs nothing, so its webhook's address holds a secret. A chat is a GUID."""

import re
from typing import Any
from urllib.parse import quote

import aiohttp
from aiohttp.web import Request, Response

from perdure.core.settings.gateway import BlueBubbles
from perdure.gateway import web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, PlatformError, UnconfirmedError
from perdure.schemas.gateway import Attachment, Incoming

# The server's own failure, and a proxy that tired of waiting for it.
_AFTER_SENDING = (500, 504, 524)


class BlueBubblesAdapter(Adapter[BlueBubbles]):
    limit = 4000

    async def listen(self) -> None:
        self._base = f"{self.settings.base_url.rstrip('/')}/api/v1"
        self._login = {"password": self.keys["BLUEBUBBLES_PASSWORD"]}
        await web.call("GET", f"{self._base}/ping", params=self._login)
        await web.serve_webhook(self.settings, self.inbox, self._webhook)

    async def _webhook(self, request: Request) -> Response:
        web.require_signature(request.query.get("secret"), self.keys["BLUEBUBBLES_WEBHOOK_SECRET"])
        event = await request.json()
        if event["type"] == "new-message":
            await self._message(event["data"])
        return Response()

    async def _message(self, data: dict[str, Any]) -> None:
        # The sender of an SMS can be forged. An associated message is a tapback.
        if data["isFromMe"] or data.get("associatedMessageGuid") or data["handle"].get("service") != "iMessage":
            return
        chat = data["chats"][0]["guid"]
        text = (data.get("text") or "").replace("\ufffc", "")  # where an attachment was
        rest, woken = re.subn(rf"^@?{re.escape(self.settings.wake_word)}\b[,:]?", "", text, flags=re.I)
        group = None if ";-;" in chat else chat
        await self.inbox.receive(
            Incoming(
                chat=chat,
                id=data["guid"],
                account=data["handle"]["address"],
                text=rest if group else text,
                group=group,
                addressed=bool(woken),
                attachments=[
                    Attachment(reference=each["guid"], name=each["transferName"], media_type=each.get("mimeType") or "")
                    for each in data.get("attachments") or []
                ],
            )
        )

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

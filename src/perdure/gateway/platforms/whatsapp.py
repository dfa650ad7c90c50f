"""WhatsApp: Meta's Cloud API and its signed webhook. A chat is a phone number."""

import hmac
import json
import mimetypes
from typing import Any

import httpx
from aiohttp.web import Request, Response
from pywa_async.api import GraphAPIAsync
from pywa_async.errors import AccountInMaintenanceMode, ServiceUnavailable, ThrottlingError, WhatsAppError

from perdure.core.settings.gateway import WhatsApp
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, RateLimitedError, http_fault
from perdure.schemas.gateway import Attachment, Incoming

_LONGEST_WITH_BUTTONS = 1024
_EXPIRED_TOKEN = 190


class WhatsAppAdapter(Adapter[WhatsApp]):
    limit = 4096
    dialect = markup.WHATSAPP

    async def listen(self) -> None:
        async with httpx.AsyncClient(timeout=60) as http:
            self._api = GraphAPIAsync(self.keys["WHATSAPP_ACCESS_TOKEN"], http, 0)
            http.base_url = httpx.URL(self.settings.base_url)  # it names the version too
            await web.serve_webhook(self.settings, self.inbox, self._webhook)

    async def _webhook(self, request: Request) -> Response:
        if request.method == "GET":
            web.require_signature(request.query.get("hub.verify_token"), self.keys["WHATSAPP_VERIFY_TOKEN"])
            return Response(text=request.query["hub.challenge"])
        body = await request.read()
        digest = hmac.new(self.keys["WHATSAPP_APP_SECRET"].encode(), body, "sha256").hexdigest()
        web.require_signature(request.headers.get("x-hub-signature-256"), f"sha256={digest}")
        for value in (change["value"] for entry in json.loads(body)["entry"] for change in entry["changes"]):
            if value.get("metadata", {}).get("phone_number_id") == self.settings.phone_id:
                for message in value.get("messages", []):
                    await self._message(message, value.get("contacts", [{}])[0].get("profile", {}).get("name", ""))
        return Response()

    async def _message(self, message: dict[str, Any], name: str) -> None:
        kind = message["type"]
        number = self.settings.canonical(message["from"])
        part = message.get(kind, {})
        files = []
        if kind in ("image", "audio", "document", "video"):
            media_type = part["mime_type"].partition(";")[0]
            file_name = part.get("filename") or f"{kind}{mimetypes.guess_extension(media_type) or '.ogg'}"
            files.append(Attachment(reference=part["id"], name=file_name, media_type=media_type))
        elif kind not in ("text", "interactive"):
            return
        text = part.get("body") or part.get("caption") or part.get("button_reply", {}).get("id", "")
        said = {"id": message["id"], "text": text, "attachments": files, "context": {"id": message["id"]}}
        await self.inbox.receive(Incoming(chat=number, account=number, name=name, **said))

    async def _post(self, message: Outgoing, kind: str, content: dict[str, Any]) -> None:
        await self._api.send_message(self.settings.phone_id, message.chat, None, "individual", kind, content)

    async def send(self, message: Outgoing) -> None:
        if not message.buttons or markup.utf16_units(message.text) > _LONGEST_WITH_BUTTONS:
            return await self._post(message, "text", {"body": message.text, "preview_url": False})
        buttons = [{"type": "reply", "reply": {"id": text, "title": label}} for label, text in message.buttons.items()]
        content = {"type": "button", "body": {"text": message.text}, "action": {"buttons": buttons}}
        return await self._post(message, "interactive", content)

    async def typing(self, message: Outgoing) -> None:
        await self._api.set_indicator(self.settings.phone_id, message.context["id"], "text")

    async def send_file(self, message: Outgoing, file: File) -> None:
        media = await self._api.upload_media(self.settings.phone_id, file.content, file.media_type, file.name)
        kind, named = ("image", {}) if file.is_image else ("document", {"filename": file.name})
        await self._post(message, kind, {"id": media["id"], **named})

    async def download(self, attachment: Attachment) -> bytes:
        url = (await self._api.get_media_url(attachment.reference))["url"]
        return await web.fetch(url, headers={"authorization": f"Bearer {self.keys['WHATSAPP_ACCESS_TOKEN']}"})

    def fault(self, error: Exception) -> Exception:
        if isinstance(error, ThrottlingError):
            return RateLimitedError(6)  # the documented pace for one recipient
        if not isinstance(error, WhatsAppError) or error.raw_response is None:
            return error
        if error.code == _EXPIRED_TOKEN or isinstance(error, ServiceUnavailable | AccountInMaintenanceMode):
            return NotSentError(error.message)
        if error.is_transient:
            return error
        return http_fault(error.raw_response.status_code, error.message)

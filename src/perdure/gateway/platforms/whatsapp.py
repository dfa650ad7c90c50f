"""WhatsApp: Meta's Cloud API and its signed webhook. A chat is a phone number, or the id of a user who hides it."""

import hmac
import json
import mimetypes
import re
from typing import Any

import httpx
from aiohttp.web import Request, Response
from pywa_async.api import GraphAPIAsync
from pywa_async.errors import AccountInMaintenanceMode, ServiceUnavailable, ThrottlingError, WhatsAppError

from perdure.core.media import is_binary
from perdure.core.settings.gateway import WhatsApp
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, RateLimitedError, RefusedError, http_fault
from perdure.schemas.gateway import Attachment, Contact, Incoming, Location, Quote

_LONGEST_WITH_BUTTONS = 1024
_EXPIRED_TOKEN = 190
_OUTSIDE_THE_WINDOW = 131047
_USER_ID = re.compile(r"[a-z]{2}\.\w[\w.]*", re.I)
_MOST_COMMANDS = 30
_FILES = ("image", "audio", "document", "video")
_NO_MESSAGES = ("reaction", "system", "revoke", "request_welcome")
_UNREADABLE = {"sticker": "a sticker", "order": "an order"}
# What WhatsApp takes: the kind of message and its most bytes, by media type.
_DOCUMENTS = ("application/pdf", "application/msword", "application/vnd.ms-", "application/vnd.openxmlformats-")
_MEDIA = {
    **dict.fromkeys(("image/png", "image/jpeg"), ("image", 5_000_000)),
    **dict.fromkeys(("audio/aac", "audio/amr", "audio/mpeg", "audio/mp4"), ("audio", 16_000_000)),
    **dict.fromkeys(("video/mp4", "video/3gpp"), ("video", 16_000_000)),
}


class WhatsAppAdapter(Adapter[WhatsApp]):
    limit = 4096
    dialect = markup.WHATSAPP
    fails_late = True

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
                    await self._message(message, value.get("contacts", []))
                for status in value.get("statuses", []):
                    await self._status(status)
        return Response()

    async def _message(self, message: dict[str, Any], people: list[dict[str, Any]]) -> None:
        """Somebody with a username may come without a number."""
        if message["type"] in _NO_MESSAGES:
            return
        shown = [each for each in (message.get("from"), message.get("from_user_id")) if each]
        senders = [each for each in people if not shown or {each.get("wa_id"), each.get("user_id")} & set(shown)]
        sender = senders[0] if senders else {}
        account, *aliases = dict.fromkeys(filter(None, [*shown, sender.get("wa_id"), sender.get("user_id")]))
        incoming = Incoming(
            chat=account if _USER_ID.fullmatch(account) else self.settings.canonical(account),
            id=message["id"],
            account=account,
            aliases=aliases,
            name=sender.get("profile", {}).get("name", ""),
            context={"id": message["id"]},
        )
        if message["type"] == "edit":
            incoming.edits = message["edit"]["original_message_id"]
            message = message["edit"]["message"]
        _fill(incoming, message)
        context = message.get("context") or {}
        if context.get("forwarded") or context.get("frequently_forwarded"):
            incoming = incoming.as_forwarded("")
        elif "id" in context:
            incoming.reply_to = Quote(id=context["id"])
        await self.inbox.receive(incoming)

    async def _status(self, status: dict[str, Any]) -> None:
        if status["status"] != "failed":
            return
        errors = status.get("errors", [])
        reasons = [
            f"{each['code']}: {each.get('error_data', {}).get('details') or each.get('title')}" for each in errors
        ]
        if any(each["code"] == _OUTSIDE_THE_WINDOW for each in errors):
            reasons.append("Write to the agent on WhatsApp, and then retry this message.")
        await self.inbox.failed(
            status.get("biz_opaque_callback_data", ""), f"WhatsApp did not deliver it. {' '.join(reasons)}"
        )

    async def set_menu(self, commands: dict[str, str]) -> None:
        listed = [{"command_name": name, "command_description": summary} for name, summary in commands.items()]
        await self._api.update_conversational_automation(
            self.settings.phone_id, commands=json.dumps(listed[:_MOST_COMMANDS])
        )

    async def _post(self, message: Outgoing, kind: str, content: dict[str, Any]) -> str:
        is_user_id = _USER_ID.fullmatch(message.chat)
        sent = await self._api.send_message(
            sender=self.settings.phone_id,
            to=None if is_user_id else message.chat,
            recipient=message.chat.upper() if is_user_id else None,
            recipient_type="individual",
            typ=kind,
            msg=content,
            biz_opaque_callback_data=message.tracker or None,
        )
        return str(sent["messages"][0]["id"])

    async def send(self, message: Outgoing) -> str:
        if not message.buttons or markup.utf16_units(message.text) > _LONGEST_WITH_BUTTONS:
            return await self._post(message, "text", {"body": message.text, "preview_url": False})
        buttons = [{"type": "reply", "reply": {"id": text, "title": label}} for label, text in message.buttons.items()]
        content = {"type": "button", "body": {"text": message.text}, "action": {"buttons": buttons}}
        return await self._post(message, "interactive", content)

    async def typing(self, message: Outgoing) -> None:
        await self._api.set_indicator(self.settings.phone_id, message.context["id"], "text")

    async def send_file(self, message: Outgoing, file: File) -> None:
        kind, media_type = _kind_of(file)
        media = await self._api.upload_media(self.settings.phone_id, file.content, media_type, file.name)
        named = {"filename": file.name} if kind == "document" else {}
        await self._post(message, kind, {"id": media["id"], **named})

    async def send_voice(self, message: Outgoing, file: File) -> None:
        media = await self._api.upload_media(self.settings.phone_id, file.content, "audio/ogg", file.name)
        await self._post(message, "audio", {"id": media["id"], "voice": True})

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


def _fill(incoming: Incoming, message: dict[str, Any]) -> None:
    kind = message["type"]
    part = message.get(kind, {})
    if kind == "text":
        incoming.text = part["body"]
    elif kind == "interactive" and "button_reply" in part:
        incoming.text = part["button_reply"]["id"]
    elif kind in _FILES:
        media_type = part["mime_type"].partition(";")[0]
        name = part.get("filename") or f"{kind}{mimetypes.guess_extension(media_type) or '.ogg'}"
        incoming.text = part.get("caption", "")
        incoming.attachments = [
            Attachment(reference=part["id"], name=name, media_type=media_type, is_voice=bool(part.get("voice")))
        ]
    elif kind == "location":
        name = ", ".join(filter(None, [part.get("name"), part.get("address")]))
        incoming.locations = [Location(latitude=part["latitude"], longitude=part["longitude"], name=name)]
    elif kind == "contacts":
        incoming.contacts = [_contact(card) for card in part]
    else:
        incoming.unsupported = _UNREADABLE.get(kind, "that kind of message")


def _contact(card: dict[str, Any]) -> Contact:
    details = [each.get("phone") for each in card.get("phones", [])] + [
        each.get("email") for each in card.get("emails", [])
    ]
    return Contact(name=card.get("name", {}).get("formatted_name", ""), details=list(filter(None, details)))


def _kind_of(file: File) -> tuple[str, str]:
    """The kind of message and the media type. Any text, a CSV file say, is taken as text/plain and keeps its name."""
    if file.media_type in _MEDIA:
        kind, most = _MEDIA[file.media_type]
        if len(file.content) > most:
            raise RefusedError(f"On WhatsApp such a file may have {most // 1_000_000} MB.")
        return kind, file.media_type
    if file.media_type.startswith(_DOCUMENTS):
        return "document", file.media_type
    if not is_binary(file.content):
        return "document", "text/plain"
    raise RefusedError("WhatsApp takes only text, PDF and Office files, PNG and JPEG images, sound and MP4 video.")

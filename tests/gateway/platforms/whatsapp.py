"""WhatsApp, after the recorded updates in tests/data of david-lev/pywa at 0bcf2f1, and Meta's table of media types."""

import hmac
import json

from tests.gateway.platforms.base import CARD, PLACE, Shown, Webhook, reply, units

OFFICE = "application/vnd.openxmlformats-officedocument."
MEDIA_TYPES = {"image/png", "image/jpeg", "text/plain", "application/pdf", "application/msword", "video/mp4"}
MEDIA_TYPES |= {"audio/aac", "audio/amr", "audio/mpeg", "audio/mp4", "audio/ogg"}
MEDIA_TYPES |= {f"{OFFICE}spreadsheetml.sheet", f"{OFFICE}wordprocessingml.document"}


def user_id(number):
    return f"US.9{number[1:]}"


class WhatsApp(Webhook):
    user, stranger, groups = "+15550001", "+15550002", False
    has = frozenset({"reply", "forward", "location", "contact", "edit", "odd", "voice", "voice note", "menu"})

    async def open(self):
        await super().open()
        self.keys = {"WHATSAPP_ACCESS_TOKEN": "whatsapp-token", "WHATSAPP_APP_SECRET": self.secret}
        self.keys["WHATSAPP_VERIFY_TOKEN"] = "whatsapp-verify"
        self.table = {"base_url": f"{self.url}/v23.0", "phone_id": "555", "port": self.hook_port}
        self.hidden, self.trackers = set(), []  # the numbers of those with a username; what each send asked to be told

    def _content(self, said):
        if said.file:
            self.blob(said)
            media = {"id": str(said.id), "mime_type": said.file[1]}
            if said.voice:
                return "audio", media | {"mime_type": "audio/ogg; codecs=opus", "voice": True}
            if said.file[1].startswith("image/"):
                return "image", media | {"caption": said.text}
            return "document", media | {"caption": said.text, "filename": said.file[0]}
        if said.location:
            return "location", {"latitude": PLACE[0], "longitude": PLACE[1]}
        if said.contact:
            return "contacts", [{"name": {"formatted_name": CARD[0]}, "phones": [{"phone": CARD[1]}]}]
        return ("unsupported", {"type": "poll"}) if said.odd else ("text", {"body": said.text})

    async def post(self, said, key):
        kind, content = self._content(said)
        message = {"type": kind, kind: content}
        if said.forwarded:
            message["context"] = {"forwarded": True}
        if earlier := said.reply_to:
            message["context"] = {"from": "1", "id": f"wamid.{'out' * isinstance(earlier, Shown)}{earlier.id}"}
        if said.edits:
            message = {"type": "edit", "edit": {"original_message_id": f"wamid.{said.edits.id}", "message": message}}
        return await self._message(key, said.account, {"id": f"wamid.{said.id}", **message})

    async def press(self, data, account):
        content = {"type": "interactive", "interactive": {"type": "button_reply", "button_reply": {"id": data}}}
        await self._message(self.secret, account, {"id": "wamid.press", **content})

    async def choose(self, command):
        await self.say(f"/{command}")

    async def fail(self, code, details):
        """Report that the last message did not arrive."""
        errors = [{"code": code, "title": "Not delivered", "error_data": {"details": details}}]
        status = {
            "id": "wamid.out",
            "status": "failed",
            "biz_opaque_callback_data": self.trackers[-1],
            "errors": errors,
        }
        assert await self._post(self.secret, {"statuses": [status]}) == 200

    async def _message(self, key, number, message):
        sender = {"profile": {"name": "A sender"}, "user_id": user_id(number)}
        message["from_user_id"] = user_id(number)
        if number not in self.hidden:
            message["from"] = sender["wa_id"] = number[1:]
        return await self._post(key, {"contacts": [sender], "messages": [message]})

    async def _post(self, key, value):
        value |= {"metadata": {"phone_number_id": "555"}}
        body = json.dumps({"entry": [{"changes": [{"field": "messages", "value": value}]}]}).encode()
        signature = "sha256=" + hmac.new(key.encode(), body, "sha256").hexdigest()
        return (await self.hook(data=body, headers={"X-Hub-Signature-256": signature}))[0]

    async def answer(self, request, body):
        assert request.headers["authorization"] == "Bearer whatsapp-token"
        if request.method == "GET":
            return {"url": f"{self.url}/blob/{request.path.removeprefix('/v23.0/')}"}
        if request.path == "/v23.0/555/conversational_automation":
            self.menu = [each["command_name"] for each in json.loads({**request.query, **body}["commands"])]
            assert len(self.menu) <= 30
            return {"success": True}
        if request.path == "/v23.0/555/media":
            assert body["type"] in MEDIA_TYPES
            self.blobs["up"] = body["file"].file.read()
            return {"id": "up"}
        assert request.path == "/v23.0/555/messages" and body["messaging_product"] == "whatsapp"
        if "typing_indicator" in body:
            return {"success": True}
        if self.throttled():
            return reply({"error": {"code": 130429, "message": "Rate limit hit", "type": "OAuthException"}}, 400)
        to = body.get("to") or {user_id(number): number for number in self.hidden}[body["recipient"]]
        assert to.startswith("+")
        content = body[body["type"]]
        self.trackers.append(body.get("biz_opaque_callback_data"))
        if body["type"] == "text":
            assert 0 < units(content["body"]) <= 4096
            self.show(to, content["body"])
        elif body["type"] == "interactive":
            assert units(content["body"]["text"]) <= 1024
            self.show(to, content["body"]["text"], [each["reply"]["id"] for each in content["action"]["buttons"]])
        else:
            (self.voice_notes if content.get("voice") else self.files).append(self.blobs[content["id"]])
        return {"messages": [{"id": f"wamid.out{len(self.shown)}"}]}

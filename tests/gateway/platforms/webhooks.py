"""Stand-ins for the platforms that call a webhook. `post(said, key)` signs with any key, and returns the status."""

import base64
import hashlib
import hmac
import json
import os

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.gateway.platforms.base import StandIn, reply, units


class Webhook(StandIn):
    secret = "webhook-secret"

    async def push(self, said):
        assert await self.post(said, self.secret) == 200


class WhatsApp(Webhook):
    user, stranger, groups = "+15550001", "+15550002", False

    async def open(self):
        await super().open()
        self.keys = {"WHATSAPP_ACCESS_TOKEN": "whatsapp-token", "WHATSAPP_APP_SECRET": self.secret}
        self.keys["WHATSAPP_VERIFY_TOKEN"] = "whatsapp-verify"
        self.table = {"base_url": f"{self.url}/v23.0", "phone_id": "555", "port": self.hook_port}

    async def post(self, said, key):
        content = {"type": "text", "text": {"body": said.text}}
        if said.file:
            self.blob(said)
            content = {"type": "image", "image": {"id": str(said.id), "mime_type": said.file[1], "caption": said.text}}
        return await self._post(key, {"id": f"wamid.{said.id}", "from": said.account[1:], **content})

    async def press(self, data, account):
        content = {"type": "interactive", "interactive": {"type": "button_reply", "button_reply": {"id": data}}}
        await self._post(self.secret, {"id": "wamid.press", "from": account[1:], **content})

    async def _post(self, key, message):
        value = {"metadata": {"phone_number_id": "555"}, "messages": [message]}
        body = json.dumps({"entry": [{"changes": [{"field": "messages", "value": value}]}]}).encode()
        signature = "sha256=" + hmac.new(key.encode(), body, "sha256").hexdigest()
        return (await self.hook(data=body, headers={"X-Hub-Signature-256": signature}))[0]

    async def answer(self, request, body):
        assert request.headers["authorization"] == "Bearer whatsapp-token"
        if request.method == "GET":
            return {"url": f"{self.url}/blob/{request.path.removeprefix('/v23.0/')}"}
        if request.path == "/v23.0/555/media":
            self.blobs["up"] = body["file"].file.read()
            return {"id": "up"}
        assert request.path == "/v23.0/555/messages" and body["messaging_product"] == "whatsapp"
        if "typing_indicator" in body:
            return {"success": True}
        if self.throttled():
            return reply({"error": {"code": 130429, "message": "Rate limit hit", "type": "OAuthException"}}, 400)
        content = body[body["type"]]
        if body["type"] == "text":
            assert 0 < units(content["body"]) <= 4096
            self.show(body["to"], content["body"])
        elif body["type"] == "interactive":
            assert units(content["body"]["text"]) <= 1024
            self.show(
                body["to"], content["body"]["text"], [each["reply"]["id"] for each in content["action"]["buttons"]]
            )
        else:
            self.files.append(self.blobs[content["id"]])
        return {"messages": [{"id": "wamid.out"}]}


class Sms(Webhook):
    user, stranger, groups, takes_files = "+15550001", "+15550002", False, False

    async def open(self):
        await super().open()
        self.keys = {"TWILIO_AUTH_TOKEN": self.secret}
        self.table = {"base_url": self.url, "account_sid": "AC1", "number": "+15550000", "port": self.hook_port}
        self.table |= {"public_url": "https://agent.example/sms", "pairing": True}

    async def post(self, said, key):
        form = {"MessageSid": f"SM{said.id}", "From": said.account, "Body": said.text, "NumMedia": "0"}
        if said.file:
            form |= {"NumMedia": "1", "MediaUrl0": self.blob(said), "MediaContentType0": said.file[1]}
        signed = self.table["public_url"] + "".join(name + value for name, value in sorted(form.items()))
        signature = base64.b64encode(hmac.digest(key.encode(), signed.encode(), "sha1")).decode()
        return (await self.hook("/sms", data=form, headers={"X-Twilio-Signature": signature}))[0]

    async def answer(self, request, body):
        assert base64.b64decode(request.headers["authorization"].split()[1]).decode() == f"AC1:{self.secret}"
        assert request.path == "/2010-04-01/Accounts/AC1/Messages.json" and body["From"] == "+15550000"
        if self.throttled():
            return reply({"code": 20429, "message": "Too Many Requests"}, 429)
        assert 0 < units(body["Body"]) <= 1600
        return reply({"sid": f"SM{self.show(body['To'], body['Body'])}"}, 201)


class Feishu(Webhook):
    user, stranger = "ou_1", "ou_2"

    async def open(self):
        await super().open()
        self.keys = {"FEISHU_APP_SECRET": "feishu-secret", "FEISHU_ENCRYPT_KEY": self.secret}
        self.table = {"base_url": self.url, "app_id": "cli_1", "port": self.hook_port}

    def sealed(self, event):
        plain, start = json.dumps(event).encode(), os.urandom(16)
        padding = 16 - len(plain) % 16
        cipher = Cipher(algorithms.AES(hashlib.sha256(self.secret.encode()).digest()), modes.CBC(start)).encryptor()
        return json.dumps(
            {"encrypt": base64.b64encode(start + cipher.update(plain + bytes([padding] * padding))).decode()}
        )

    async def post(self, said, key):
        kind, content = "text", {"text": "@_user_1 " * said.mention + said.text}
        if said.file:
            self.blob(said)
            kind, content = "post", {"content": [[content], [{"tag": "img", "image_key": str(said.id)}]]}
        message = {"message_id": f"om_{said.id}", "chat_id": "oc_1", "chat_type": "group" if said.group else "p2p"}
        message |= {"message_type": kind, "content": json.dumps(content)}
        message["mentions"] = [{"key": "@_user_1", "id": {"open_id": "ou_bot"}, "name": "Perdure"}] * said.mention
        event = {"message": message, "sender": {"sender_type": "user", "sender_id": {"open_id": said.account}}}
        body = self.sealed({"schema": "2.0", "header": {"event_type": "im.message.receive_v1"}, "event": event})
        headers = {"X-Lark-Request-Timestamp": "1", "X-Lark-Request-Nonce": "n"}
        headers["X-Lark-Signature"] = hashlib.sha256(f"1n{key}{body}".encode()).hexdigest()
        return (await self.hook(data=body, headers=headers))[0]

    async def answer(self, request, body):
        path = request.path.removeprefix("/open-apis/")
        if path == "auth/v3/tenant_access_token/internal":
            assert json.loads(await request.read())["app_secret"] == "feishu-secret"
            return {"code": 0, "tenant_access_token": "t-granted", "expire": 7200}
        assert request.headers["authorization"] == "Bearer t-granted"
        if path == "bot/v3/info":
            return {"code": 0, "bot": {"open_id": "ou_bot"}}
        if "/resources/" in path:
            assert request.query["type"] == "image"
            return web.Response(body=self.blobs[path.rpartition("/")[2]])
        if path == "im/v1/files":
            self.blobs["up"] = body["file"].file.read()
            return {"code": 0, "data": {"file_key": "up"}}
        if self.throttled():
            return reply({"code": 99991400, "msg": "request trigger frequency limit"}, 429, x_ogw_ratelimit_reset="1")
        assert path == "im/v1/messages" and request.content_length <= 150_000 and len(body["uuid"]) <= 50
        content, to = json.loads(body["content"]), body["receive_id"]
        assert request.query["receive_id_type"] == ("chat_id" if to == "oc_1" else "open_id")
        if body["msg_type"] == "file":
            self.files.append(self.blobs[content["file_key"]])
        else:
            assert "<at" not in content["text"]
            self.show("group" if to == "oc_1" else to, content["text"], key=body["uuid"])
        return {"code": 0, "data": {"message_id": "om_out"}}


class BlueBubbles(Webhook):
    """Failed sends are answered as by routers/messageRouter.ts of BlueBubblesApp/bluebubbles-server, at f2e2286."""

    finds_sent_messages = True  # in the Messages app's database, after it has handed them over
    user, stranger, throttles = "+15550001", "other@example.com", False

    async def open(self):
        await super().open()
        self.keys = {"BLUEBUBBLES_PASSWORD": "bubbles-password", "BLUEBUBBLES_WEBHOOK_SECRET": self.secret}
        self.table = {"base_url": self.url, "port": self.hook_port, "pairing": True}

    async def post(self, said, key):
        data = {"guid": str(said.id), "text": "Perdure, " * said.mention + said.text, "isFromMe": False}
        data["handle"] = {"address": said.account, "service": "iMessage"}
        data["chats"] = [{"guid": "iMessage;+;group" if said.group else f"iMessage;-;{said.account}"}]
        if said.file:
            self.blob(said)
            data["attachments"] = [{"guid": str(said.id), "transferName": said.file[0], "mimeType": said.file[1]}]
        return (await self.hook(params={"secret": key}, json={"type": "new-message", "data": data}))[0]

    async def answer(self, request, body):
        assert request.query["password"] == "bubbles-password"
        path = request.path.removeprefix("/api/v1/")
        if path.startswith("attachment/"):
            return web.Response(body=self.blobs[path.split("/")[1]])
        if path == "message/attachment":
            self.files.append(body["attachment"].file.read())
        elif path != "ping":
            assert path == "message/text" and body["tempGuid"] and body["message"]
            self.show(body["chatGuid"].rpartition(";")[2], body["message"])
        if path != "ping" and not self.finds_sent_messages:
            error = {"type": "iMessage Error", "message": "Failed to send message! See attached message error code."}
            return reply({"status": 500, "message": "Message Send Error", "error": error, "data": None}, 500)
        return {"status": 200}

"""Feishu, after the models of lark-oapi 1.7, and src/messaging of larksuite/openclaw-lark at a2f0273."""

import base64
import hashlib
import json
import os

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.gateway.platforms.base import LINK, PLACE, WRITER, Shown, Webhook, reply


class Feishu(Webhook):
    user, stranger = "ou_1", "ou_2"
    has = frozenset(
        {"reply", "forward", "thread", "private thread", "location", "odd", "link", "names", "voice", "voice note"}
    )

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

    def _content(self, said):
        text = "@_user_1 " * said.mention + said.text + " @_user_2" * said.names
        if said.file:
            self.blob(said)
        if said.voice:
            return "audio", {"file_key": str(said.id), "duration": 1000}
        if said.file:
            return "post", {
                "title": "",
                "content": [[{"tag": "text", "text": text}], [{"tag": "img", "image_key": str(said.id)}]],
            }
        if said.link:
            return "post", {"title": "", "content": [[{"tag": "a", "text": text, "href": LINK}]]}
        if said.location:
            return "location", {"name": "", "latitude": str(PLACE[0]), "longitude": str(PLACE[1])}
        return ("sticker", {"file_key": "s"}) if said.odd else ("text", {"text": text})

    def _item(self, said):
        """As the API gives a message, which is not as an event does."""
        if isinstance(said, Shown):
            sender, kind, content = "cli_1", "text", {"text": said.text}
        else:
            sender, (kind, content) = WRITER if said.forwarded else said.account, self._content(said)
        item = {"message_id": f"om_{said.id}", "msg_type": kind, "body": {"content": json.dumps(content)}}
        return item | {"sender": {"id": sender}, "deleted": False}

    async def post(self, said, key):
        kind, content = self._content(said)
        message = {"message_id": f"om_{said.id}", "chat_id": "oc_1", "chat_type": "group" if said.group else "p2p"}
        message |= {"message_type": kind, "content": json.dumps(content)}
        if said.forwarded:
            message |= {"message_type": "merge_forward", "content": "Merged and Forwarded Message"}
        if earlier := said.reply_to:
            message["parent_id"] = f"om_{'out' * isinstance(earlier, Shown)}{earlier.id}"
        if root := said.thread:
            message |= {"thread_id": f"omt_{root.id}", "root_id": f"om_{root.id}", "parent_id": f"om_{root.id}"}
        message["mentions"] = [{"key": "@_user_1", "id": {"open_id": "ou_bot"}, "name": "Perdure"}] * said.mention
        message["mentions"] += [{"key": "@_user_2", "id": {"open_id": "ou_2"}, "name": "user2"}] * said.names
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
            key = path.rpartition("/")[2]
            assert request.query["type"] == ("file" if self.said[int(key) - 1].voice else "image")
            return web.Response(body=self.blobs[key])
        if request.method == "GET":
            return {"code": 0, "data": {"items": self._items(path, request.query)}}
        if path in ("im/v1/files", "im/v1/images"):
            self.blobs[key := body.get("file_type", "image")] = (body.get("file") or body["image"]).file.read()
            return {"code": 0, "data": {"file_key": key, "image_key": key}}
        if self.throttled():
            return reply({"code": 99991400, "msg": "request trigger frequency limit"}, 429, x_ogw_ratelimit_reset="1")
        assert request.content_length <= 150_000 and len(body["uuid"]) <= 50
        content, root = json.loads(body["content"]), None
        if path.endswith("/reply"):
            assert body["reply_in_thread"]
            root = self.said[int(path.split("/")[3].removeprefix("om_")) - 1]
            to = "oc_1" if root.group else root.account
        else:
            assert path == "im/v1/messages"
            to = body["receive_id"]
            assert request.query["receive_id_type"] == ("chat_id" if to == "oc_1" else "open_id")
        if body["msg_type"] == "audio":
            assert content["file_key"] == "opus"
            self.voice_notes.append(self.blobs["opus"])
        elif body["msg_type"] != "text":
            self.files.append(self.blobs[content[f"{body['msg_type']}_key"]])
        else:
            assert "<at" not in content["text"]
            self.show("group" if to == "oc_1" else to, content["text"], key=body["uuid"], thread=root)
        return {"code": 0, "data": {"message_id": f"om_out{len(self.shown)}"}}

    def _items(self, path, query):
        if path == "im/v1/messages":
            assert (query["container_id_type"], query["sort_type"]) == ("thread", "ByCreateTimeDesc")
            here = [said for said in self.said if f"omt_{(said.thread or said).id}" == query["container_id"]]
            return [self._item(said) for said in reversed(here)]
        name = path.rpartition("/om_")[2]
        if name.startswith("out"):
            return [self._item(self.shown[int(name[3:]) - 1])]
        item = self._item(said := self.said[int(name) - 1])
        if not said.forwarded:
            return [item]
        return [
            item | {"msg_type": "merge_forward"},
            item | {"message_id": "om_0", "upper_message_id": item["message_id"]},
        ]

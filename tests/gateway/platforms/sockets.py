"""Stand-ins for the platforms that push messages over a websocket."""

import base64
import json
import ssl

import trustme
from aiohttp import web

from tests.gateway.platforms.base import StandIn, reply, units


def discord_user(number):
    return {"id": str(number), "username": f"user{number}", "discriminator": "0", "avatar": None}


class Discord(StandIn):
    """A person's private channel has the id 9 followed by theirs. Channel 500 is in a server."""

    async def open(self):
        await super().open()
        self.keys, self._sequence = {"DISCORD_BOT_TOKEN": "discord-token"}, 0
        self.table = {"base_url": f"{self.url}/api/v10", "gateway_url": self.ws_url}

    def _event(self, name, data):
        self._sequence += 1
        return {"op": 0, "t": name, "s": self._sequence, "d": data}

    def _message(self, number, channel, author, text, **more):
        empty = {"attachments": [], "embeds": [], "mentions": [], "mention_roles": [], "edited_timestamp": None}
        flags = {"type": 0, "pinned": False, "tts": False, "mention_everyone": False}
        said = {"id": str(number), "channel_id": channel, "author": discord_user(author), "content": text}
        return empty | flags | said | more

    async def greet(self, request, link):
        await link.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})

    async def hear(self, link, frame):
        if frame["op"] == 1:
            return await link.send_json({"op": 11})
        assert frame["d"]["token"] == "discord-token"
        ready = {"user": discord_user(42), "guilds": [], "session_id": "s", "resume_gateway_url": self.ws_url}
        await link.send_json(self._event("READY", ready) if frame["op"] == 2 else self._event("RESUMED", {}))
        self.socket = link

    async def push(self, said):
        more = {"guild_id": "7", "mentions": [discord_user(42)] * said.mention} if said.group else {}
        if said.file:
            url, (name, kind, content) = self.blob(said), said.file
            file = {"id": "1", "filename": name, "content_type": kind, "size": len(content)}
            more["attachments"] = [file | {"url": url, "proxy_url": url}]
        channel, text = "500" if said.group else f"9{said.account}", "<@42> " * said.mention + said.text
        await self.emit(self._event("MESSAGE_CREATE", self._message(said.id, channel, said.account, text, **more)))

    async def press(self, data, account):
        press = {"id": "77", "type": 3, "token": "t", "version": 1, "application_id": "42", "attachment_size_limit": 1}
        press |= {"user": discord_user(account), "data": {"custom_id": data, "component_type": 2}}
        channel = {"id": f"9{account}", "type": 1, "recipients": [discord_user(account)]}
        await self.emit(self._event("INTERACTION_CREATE", press | {"channel": channel, "channel_id": channel["id"]}))

    async def answer(self, request, body):
        kind, channel, *rest = request.path.removeprefix("/api/v10/").split("/")
        if kind == "interactions":
            return {"interaction": {"id": channel, "type": 3}}
        assert request.headers["authorization"] == "Bot discord-token"
        if kind == "users":
            return discord_user(42)
        if kind == "oauth2":
            about = {"id": "42", "name": "Perdure", "description": "", "icon": None, "verify_key": ""}
            return about | {"bot_public": False, "bot_require_code_grant": False, "owner": discord_user(1)}
        if rest == ["typing"]:
            return web.Response(status=204)
        if "files[0]" in body:
            self.files.append(body["files[0]"].file.read())
            return self._message(1, channel, 42, "")
        if self.throttled():
            return reply({"retry_after": 1, "global": False}, 429, via="1.1 google")
        assert 0 < units(body["content"]) <= 2000 and body["allowed_mentions"]["parse"] == []
        if request.method == "PATCH":
            self.revise(number := rest[1], body["content"])
        else:
            assert body["enforce_nonce"] and len(body["nonce"]) <= 25
            buttons = [each["custom_id"] for row in body.get("components", []) for each in row["components"]]
            number = self.show("group" if channel == "500" else channel[1:], body["content"], buttons, body["nonce"])
        return self._message(number, channel, 42, body["content"])


class Slack(StandIn):
    user, stranger = "U1", "U2"

    async def open(self):
        await super().open()
        self.keys = {"SLACK_BOT_TOKEN": "xoxb-slack-bot", "SLACK_APP_TOKEN": "xapp-slack-app"}
        self.table, self.acknowledged = {"base_url": f"{self.url}/api/"}, []

    async def greet(self, request, link):
        await link.send_json({"type": "hello"})
        self.socket = link

    async def hear(self, link, frame):
        self.acknowledged.append(frame["envelope_id"])

    async def push(self, said):
        place = {"channel": "C1", "channel_type": "channel"} if said.group else {"channel": "D1", "channel_type": "im"}
        event = {"type": "message", "user": said.account, "text": "<@UBOT> " * said.mention + said.text, **place}
        if said.file:
            event |= {"subtype": "file_share", "files": [{"name": said.file[0], "url_private": self.blob(said)}]}
        payload = {"event": event | {"ts": f"1.{said.id}"}}
        await self.emit({"type": "events_api", "envelope_id": str(said.id), "payload": payload})

    async def press(self, data, account):
        press = {"user": {"id": account}, "channel": {"id": "D1"}, "actions": [{"action_ts": "9.9", "value": data}]}
        await self.emit({"type": "interactive", "envelope_id": "press", "payload": press | {"type": "block_actions"}})

    async def answer(self, request, body):
        if (method := request.path.removeprefix("/api/")) == "/upload":
            self.files.append(await request.read())
            return web.Response(text="OK")
        token = "SLACK_APP_TOKEN" if method == "apps.connections.open" else "SLACK_BOT_TOKEN"
        assert request.headers["authorization"] == f"Bearer {self.keys[token]}"
        if not method.startswith("chat."):
            return {"ok": True} | {
                "auth.test": {"user_id": "UBOT"},
                "apps.connections.open": {"url": self.ws_url},
                "conversations.open": {"channel": {"id": "D1"}},
                "files.getUploadURLExternal": {"upload_url": f"{self.url}/upload", "file_id": "F1"},
                "files.completeUploadExternal": {"files": [{"id": "F1"}]},
            }[method]
        if self.throttled():
            return reply({"ok": False, "error": "ratelimited"}, 429, retry_after="1")
        section, *actions = body["blocks"]
        text = section["text"]["text"]
        assert 0 < len(text) <= 3000 and "<!" not in text and section["text"]["verbatim"]
        if method == "chat.update":
            self.revise(body["ts"], text)
            return {"ok": True}
        assert (body["channel"] == "C1") == ("thread_ts" in body)
        buttons = [each["value"] for block in actions for each in block["elements"]]
        number = self.show("group" if body["channel"] == "C1" else body["channel"], text, buttons)
        return {"ok": True, "channel": "D1", "ts": str(number)}


class Signal(StandIn):
    """Sends are answered as by SendV2 in src/api/api.go of bbernhard/signal-cli-rest-api, at 0.100 and at a08db23."""

    user, stranger, own = "+15550001", "+15550002", "+15550000"
    up_to_0_100 = False
    error = None  # while it is set, every send fails with these words
    failures = 0

    async def open(self):
        await super().open()
        self.keys, self.table = {}, {"base_url": self.url, "number": self.own}

    async def greet(self, request, link):
        assert request.path == f"/v1/receive/{self.own}"
        self.socket = link

    async def push(self, said):
        data = {"message": "\ufffc " * said.mention + said.text, "mentions": [{"number": self.own}] * said.mention}
        if said.group:
            data["groupInfo"] = {"groupId": "Zw=="}
        if said.file:
            self.blob(said)
            data["attachments"] = [{"id": str(said.id), "filename": said.file[0], "contentType": said.file[1]}]
        await self.emit({"envelope": {"sourceNumber": said.account, "timestamp": said.id, "dataMessage": data}})

    async def answer(self, request, body):
        if request.path.startswith("/v1/attachments/"):
            return web.Response(body=self.blobs[request.path.rpartition("/")[2]])
        if request.path == f"/v1/typing-indicator/{self.own}":
            return web.Response(status=204)
        if self.throttled():
            return reply({"error": "rate limit"}, 429, retry_after="1")
        if self.error:
            self.failures += 1
            return reply({"error": self.error}, 400)
        body = json.loads(await request.read())
        assert request.path == "/v2/send" and body["number"] == self.own and len(body["message"].encode()) <= 2048
        self.files += [base64.b64decode(each.rpartition(",")[2]) for each in body.get("base64_attachments", [])]
        if body["message"]:
            self.show("group" if body["recipients"] == ["group.Wnc9PQ=="] else body["recipients"][0], body["message"])
        return reply({"timestamp": "1"} if self.up_to_0_100 else [{"timestamp": "1"}], 201)


class Mattermost(StandIn):
    async def open(self):
        await super().open()
        self.keys, self.table = {"MATTERMOST_TOKEN": "mattermost-token"}, {"base_url": self.url}

    async def greet(self, request, link):
        assert request.path == "/api/v4/websocket" and request.headers["authorization"] == "Bearer mattermost-token"
        await link.send_json({"event": "hello", "data": {}})
        self.socket = link

    async def push(self, said):
        post = {"id": f"p{said.id}", "user_id": said.account, "message": "@perdure " * said.mention + said.text}
        post |= {"channel_id": "group" if said.group else said.account, "root_id": "", "type": ""}
        if said.file:
            self.blob(said)
            post["metadata"] = {"files": [{"id": str(said.id), "name": said.file[0]}]}
        await self.emit({"event": "posted", "data": {"post": json.dumps(post), "channel_type": "DO"[said.group]}})

    async def answer(self, request, body):
        assert request.headers["authorization"] == "Bearer mattermost-token"
        kind, *rest = request.path.removeprefix("/api/v4/").split("/")
        if kind == "users":
            return {"id": "bot", "username": "perdure"}
        if kind == "files" and rest:
            return web.Response(body=self.blobs[rest[0]])
        if kind == "files":
            self.blobs["up"] = body["files"].file.read()
            return {"file_infos": [{"id": "up"}]}
        if self.throttled():
            return reply({"message": "limit exceeded"}, 429, retry_after="1")
        assert kind == "posts" and len(body["message"]) <= 16_383
        self.files += [self.blobs[each] for each in body.get("file_ids", [])]
        if rest:
            return self.revise(rest[0], body["message"]) or {}
        return {"id": body["message"] and self.show(body["channel_id"], body["message"], key=body["pending_post_id"])}


class DingTalk(StandIn):
    takes_files = False

    async def open(self):
        await super().open()
        self.keys, self.acknowledged = {"DINGTALK_CLIENT_SECRET": "dingtalk-secret"}, []
        self.table = {"base_url": self.url, "client_id": "ding"}

    async def greet(self, request, link):
        assert request.query["ticket"] == "ticket"
        await link.send_json({"type": "SYSTEM", "headers": {"topic": "ping", "messageId": "ping"}, "data": "{}"})

    async def hear(self, link, frame):
        assert frame["code"] == 200
        self.acknowledged.append(frame["headers"]["messageId"])
        self.socket = link

    async def push(self, said):
        data = {
            "msgId": str(said.id),
            "senderStaffId": said.account,
            "conversationId": "cid1",
            "isInAtList": said.mention,
        }
        data |= {"conversationType": "12"[said.group], "msgtype": "text", "text": {"content": said.text}}
        if said.file:
            content = {"richText": [{"text": said.text}, {"downloadCode": self.blob(said), "type": "picture"}]}
            data |= {"msgtype": "richText", "content": content}
            del data["text"]
        headers = {"topic": "/v1.0/im/bot/messages/get", "messageId": str(said.id)}
        await self.emit({"type": "CALLBACK", "headers": headers, "data": json.dumps(data)})

    async def answer(self, request, body):
        if request.path == "/v1.0/gateway/connections/open":
            assert (body["clientId"], body["clientSecret"]) == ("ding", "dingtalk-secret")
            return {"endpoint": self.ws_url, "ticket": "ticket"}
        if request.path == "/v1.0/oauth2/accessToken":
            assert (body["appKey"], body["appSecret"]) == ("ding", "dingtalk-secret")
            return {"accessToken": "granted", "expireIn": 7200}
        assert request.headers["x-acs-dingtalk-access-token"] == "granted" and body["robotCode"] == "ding"
        if request.path == "/v1.0/robot/messageFiles/download":
            return {"downloadUrl": body["downloadCode"]}
        if self.throttled():
            return reply({"code": "Forbidden.AccessDenied.QpsLimitForApi"}, 403)
        assert len(body["msgParam"].encode()) <= 15_000
        to = "group" if request.path == "/v1.0/robot/groupMessages/send" else body["userIds"][0]
        self.show(to, json.loads(body["msgParam"])["text"])
        return {"processQueryKey": "1"}


class WeCom(StandIn):
    """Its library insists on TLS. `trust` is the context under which it accepts this server."""

    takes_files = gives_files = throttles = False

    async def open(self):
        authority, self.tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        self.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(self.trust)
        await super().open()
        self.keys = {"WECOM_SECRET": "wecom-secret"}
        self.table = {"base_url": self.url.replace("http", "wss"), "bot_id": "bot"}

    async def greet(self, request, link):
        pass

    async def hear(self, link, frame):
        body = frame.get("body")
        if frame["cmd"] == "aibot_subscribe":
            assert (body["bot_id"], body["secret"]) == ("bot", "wecom-secret")
        elif frame["cmd"] == "aibot_send_msg":
            assert self.socket is link and len(body["markdown"]["content"].encode()) <= 4096
            self.show(body["chatid"], body["markdown"]["content"])
        await link.send_json({"headers": frame["headers"], "errcode": 0, "errmsg": "ok"})
        self.socket = link

    async def push(self, said):
        if said.mention or not said.group:
            body = {"msgid": str(said.id), "from": {"userid": said.account}, "chatid": "group", "msgtype": "text"}
            body |= {
                "chattype": "group" if said.group else "single",
                "text": {"content": "@Bot " * said.mention + said.text},
            }
            await self.emit({"cmd": "aibot_msg_callback", "headers": {"req_id": str(said.id)}, "body": body})

"""Discord, after discord/discord-api-docs at c98d64b: resources/message, events/gateway and reference."""

import base64
import json
import re
from datetime import UTC, datetime

from aiohttp import web

from tests.gateway.platforms.base import Shown, StandIn, reply, units

EPOCH_MS = 1_420_070_400_000
QUIET, VOICE = 1 << 12, 1 << 13
CHANNEL = {"id": "500", "type": 0, "guild_id": "7", "name": "general", "position": 0}
THREAD = {"id": "600", "type": 11, "guild_id": "7", "parent_id": "500", "owner_id": "1002", "name": "a thread"}
THREAD |= {"message_count": 0, "member_count": 0}
THREAD["thread_metadata"] = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": "2026-01-01T00:00:00"}
POLL = {"question": {"text": "When?"}, "answers": [], "expiry": "2099-01-01T00:00:00+00:00", "layout_type": 1}
POLL["allow_multiselect"] = False


def user(number):
    return {"id": str(number), "username": f"user{number}", "discriminator": "0", "avatar": None}


def snowflake(said):
    return (int(said.at * 1000) - EPOCH_MS << 22) + said.id


def channel_of(said):
    if said.group:
        return "600" if said.thread else "500"
    return f"9{said.account}"


def message(number, channel, author, text, **more):
    empty = {"attachments": [], "embeds": [], "mentions": [], "mention_roles": [], "edited_timestamp": None}
    flags = {"type": 0, "pinned": False, "tts": False, "mention_everyone": False, "timestamp": "2026-01-01T00:00:00"}
    return empty | flags | {"id": str(number), "channel_id": channel, "author": user(author), "content": text} | more


class Discord(StandIn):
    """A person's private channel has the id 9 followed by theirs. Channel 500 and its thread 600 are in a server."""

    has = frozenset(
        {"reply", "forward", "thread", "edit", "odd", "names", "voice", "voice note", "menu", "history", "quiet"}
    )

    async def open(self):
        await super().open()
        self.keys, self._sequence = {"DISCORD_BOT_TOKEN": "discord-token"}, 0
        self.table = {"base_url": f"{self.url}/api/v10", "gateway_url": self.ws_url}

    def _event(self, name, data):
        self._sequence += 1
        return {"op": 0, "t": name, "s": self._sequence, "d": data}

    async def greet(self, request, link):
        await link.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})

    async def hear(self, link, frame):
        if frame["op"] == 1:
            return await link.send_json({"op": 11})
        assert frame["d"]["token"] == "discord-token"
        if frame["op"] == 2:
            ready = {"user": user(42), "session_id": "s", "resume_gateway_url": self.ws_url}
            await link.send_json(self._event("READY", ready | {"guilds": [{"id": "7", "unavailable": True}]}))
            guild = {"id": "7", "name": "A server", "unavailable": False, "channels": [CHANNEL], "threads": [THREAD]}
            await link.send_json(self._event("GUILD_CREATE", guild))
        else:
            await link.send_json(self._event("RESUMED", {}))
        self.socket = link

    def _message(self, said):
        channel = channel_of(said)
        text = "<@42> " * said.mention + said.text + f" <@{self.stranger}>" * said.names
        more = {"mentions": [user(42)] * said.mention + [user(self.stranger)] * said.names, "flags": VOICE * said.voice}
        if said.file:
            url, (name, kind, content) = self.blob(said), said.file
            file = {"id": "1", "filename": name, "content_type": kind, "size": len(content)}
            more["attachments"] = [file | {"url": url, "proxy_url": url}]
        if said.odd:
            more["poll"] = POLL
        if said.forwarded:
            snapshot = message(1, channel, 1, text, **more)
            reference = {"type": 1, "message_id": "1", "channel_id": "3"}
            text, more = "", {"message_reference": reference, "message_snapshots": [{"message": snapshot}]}
        if earlier := said.reply_to:
            quoted = (
                message(earlier.id, channel, 42, earlier.text) if isinstance(earlier, Shown) else self._message(earlier)
            )
            more |= {"type": 19, "message_reference": {"type": 0, "message_id": quoted["id"], "channel_id": channel}}
            is_hidden = said.group and not isinstance(earlier, Shown)  # without the Message Content intent
            more["referenced_message"] = quoted | {"content": ""} if is_hidden else quoted
        if said.edits:
            more["edited_timestamp"] = datetime.fromtimestamp(said.at, UTC).isoformat()
        return message(snowflake(said.edits or said), channel, said.account, text, **more)

    async def push(self, said):
        guild = {"guild_id": "7"} if said.group else {}
        await self.emit(self._event("MESSAGE_UPDATE" if said.edits else "MESSAGE_CREATE", self._message(said) | guild))

    async def _interact(self, kind, data, account):
        press = {"id": "77", "type": kind, "token": "t", "version": 1, "application_id": "42"}
        press |= {"attachment_size_limit": 10 << 20, "user": user(account), "data": data}
        channel = {"id": f"9{account}", "type": 1, "recipients": [user(account)]}
        await self.emit(self._event("INTERACTION_CREATE", press | {"channel": channel, "channel_id": channel["id"]}))

    async def press(self, data, account):
        await self._interact(3, {"custom_id": data, "component_type": 2}, account)

    async def choose(self, command):
        await self._interact(2, {"id": "5", "type": 1, "name": command}, self.user)

    async def answer(self, request, body):
        kind, channel, *rest = request.path.removeprefix("/api/v10/").split("/")
        if kind == "interactions":
            return {"interaction": {"id": channel, "type": 3}}
        assert request.headers["authorization"] == "Bot discord-token"
        if kind == "users":
            return user(42)
        if kind == "oauth2":
            about = {"id": "42", "name": "Perdure", "description": "", "icon": None, "verify_key": ""}
            return about | {"bot_public": False, "bot_require_code_grant": False, "owner": user(1)}
        if kind == "applications":
            assert (request.method, channel) == ("PUT", "42") and all(
                0 < len(each["description"]) <= 100 for each in body
            )
            self.menu = [re.fullmatch("[a-z0-9_-]{1,32}", each["name"])[0] for each in body]
            return []
        if not rest:
            private = {"id": channel, "type": 1, "recipients": [user(channel[1:])]}
            return {"500": CHANNEL, "600": THREAD}.get(channel, private)
        if request.method == "GET" and rest[1:]:
            return next(self._message(said) for said in self.said if snowflake(said) == int(rest[1]))
        if request.method == "GET":
            return self._history(channel, request.query)
        if request.method == "DELETE":
            self.remove(rest[1])
        if request.method == "DELETE" or rest == ["typing"]:
            return web.Response(status=204)
        if "files[0]" in body:
            return self._take_file(channel, json.loads(body["payload_json"]), body["files[0]"])
        if self.throttled():
            return reply({"retry_after": 1, "global": False}, 429, via="1.1 google")
        assert 0 < units(body["content"]) <= 2000 and body["allowed_mentions"]["parse"] == []
        if request.method == "PATCH":
            self.revise(number := rest[1], body["content"])
        else:
            assert body["enforce_nonce"] and len(body["nonce"]) <= 25
            buttons = [each["custom_id"] for row in body.get("components", []) for each in row["components"]]
            how = {"quiet": bool(body.get("flags", 0) & QUIET), "thread": channel == "600"}
            to = "group" if channel in ("500", "600") else channel[1:]
            number = self.show(to, body["content"], buttons, body["nonce"], **how)
        return message(number, channel, 42, body["content"])

    def _history(self, channel, query):
        """The newest first. A thread begins with a message that only points at the one that it was started from."""
        assert int(query["limit"]) <= 100
        here = [said for said in self.said if channel_of(said) == channel]
        window = range(int(query.get("after", 0)) + 1, int(query.get("before", 1 << 63)))
        found = [self._message(said) for said in here if snowflake(said) in window]
        if channel == "600" and here and "after" not in query:
            start = self._message(here[0].thread)
            reference = {"message_id": start["id"], "channel_id": "500"}
            found.insert(0, message(2, "600", 1002, "", type=21, message_reference=reference, referenced_message=start))
        return found[::-1]

    def _take_file(self, channel, payload, file):
        content = file.file.read()
        if len(content) > 10 << 20:
            return reply({"code": 40005, "message": "Request entity too large"}, 413)
        if payload.get("flags", 0) & VOICE:
            [about] = payload["attachments"]
            assert file.content_type.startswith("audio/") and about["duration_secs"] > 0 and not payload.get("content")
            assert 0 < len(base64.b64decode(about["waveform"])) <= 256
            self.voice_notes.append(content)
        else:
            self.files.append(content)
        return message(1, channel, 42, "")

"""Slack, after packages/types of slackapi/node-slack-sdk at 4322e14, and slackapi/slack-api-specs.

Neither describes a clip or a shared message. Those follow payloads that users of the API have published.
"""

from aiohttp import web

from tests.gateway.platforms.base import LINK, WRITER, StandIn, reply


def stamp(said):
    return f"{said.at:.6f}"


def channel_of(said):
    return "C1" if said.group else f"D{said.account[1:]}"


class Slack(StandIn):
    user, stranger = "U1", "U2"
    has = frozenset({"forward", "thread", "private thread", "edit", "link", "names", "voice", "history"})

    async def open(self):
        await super().open()
        self.keys = {"SLACK_BOT_TOKEN": "xoxb-slack-bot", "SLACK_APP_TOKEN": "xapp-slack-app"}
        self.table, self.acknowledged = {"base_url": f"{self.url}/api/"}, []

    async def greet(self, request, link):
        await link.send_json({"type": "hello"})
        self.socket = link

    async def hear(self, link, frame):
        self.acknowledged.append(frame["envelope_id"])

    def _message(self, said):
        """As the history has it, without its channel."""
        text = f"<{LINK}|{said.text}>" if said.link else said.text
        content = {"text": "<@UBOT> " * said.mention + text + f" <@{self.stranger}>" * said.names}
        if said.file:
            file = {"name": said.file[0], "mimetype": said.file[1], "url_private": self.blob(said)}
            clip = {"name": "audio_message.mp4", "mimetype": "video/mp4", "subtype": "slack_audio"}
            content["files"] = [file | clip if said.voice else file]
        if said.forwarded:
            content = {"text": "", "attachments": [content | {"is_share": True, "author_name": WRITER}]}
        if said.thread:
            content["thread_ts"] = stamp(said.thread)
        if said.edits:
            content["edited"] = {"user": said.account, "ts": stamp(said)}
        return {"type": "message", "user": said.account, "ts": stamp(said.edits or said)} | content

    async def push(self, said):
        event = self._message(said) | ({"subtype": "file_share"} if said.file else {})
        if said.edits:
            event = {"type": "message", "subtype": "message_changed", "ts": stamp(said), "message": event}
        event |= {"channel": channel_of(said), "channel_type": "channel" if said.group else "im"}
        await self.emit({"type": "events_api", "envelope_id": str(said.id), "payload": {"event": event}})

    async def press(self, data, account):
        press = {"user": {"id": account}, "channel": {"id": "D1"}, "actions": [{"action_ts": "9.9", "value": data}]}
        await self.emit({"type": "interactive", "envelope_id": "press", "payload": press | {"type": "block_actions"}})

    async def choose(self, command):
        typed = {"command": "/perdure", "text": command, "user_id": self.user, "channel_id": "C1", "trigger_id": "1.2"}
        await self.emit({"type": "slash_commands", "envelope_id": "command", "payload": typed})

    async def answer(self, request, body):
        if (method := request.path.removeprefix("/api/")) == "/upload":
            self.files.append(await request.read())
            return web.Response(text="OK")
        token = "SLACK_APP_TOKEN" if method == "apps.connections.open" else "SLACK_BOT_TOKEN"
        assert request.headers["authorization"] == f"Bearer {self.keys[token]}"
        given = {**request.query, **body}
        if method in ("conversations.history", "conversations.replies"):
            return {"ok": True, "messages": self._history(given)}
        if method == "chat.delete":
            return self.remove(given["ts"]) or {"ok": True}
        if not method.startswith("chat."):
            return {"ok": True} | {
                "auth.test": {"user_id": "UBOT"},
                "apps.connections.open": {"url": self.ws_url},
                "users.info": {"user": {"name": f"user{given.get('user', '')[1:]}", "profile": {"display_name": ""}}},
                "conversations.open": {"channel": {"id": f"D{given.get('users', '')[1:]}"}},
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
        assert body["channel"] != "C1" or "thread_ts" in body
        buttons = [each["value"] for block in actions for each in block["elements"]]
        to = "group" if body["channel"] == "C1" else body["channel"]
        return {"ok": True, "channel": "D1", "ts": str(self.show(to, text, buttons, thread=body.get("thread_ts")))}

    def _history(self, given):
        """A channel's has the newest first, and no replies. A thread's has its first message, whatever the window."""
        here = [said for said in self.said if channel_of(said) == given["channel"]]
        within = [said for said in here if float(given.get("oldest", 0)) < said.at < float(given.get("latest", "inf"))]
        if "ts" not in given:
            return [self._message(said) for said in reversed(within) if not said.thread]
        first = [said for said in here if stamp(said) == given["ts"]]
        return [self._message(said) for said in first + [each for each in within if each.thread in first]]

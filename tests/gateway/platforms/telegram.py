"""Telegram, after Bot API 10.1 (PaulSonOfLars/telegram-bot-api-spec) and Client.cpp of tdlib/telegram-bot-api."""

import asyncio
import json
import re
from xml.etree import ElementTree

from aiohttp import web

from tests.gateway.platforms.base import CARD, LINK, PLACE, WRITER, Shown, StandIn, reply, units

BOT = {"id": 42, "is_bot": True, "first_name": "Perdure", "username": "perdure_bot"}
WEBHOOK_IS_ACTIVE = (
    "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"
)
ANOTHER_BOT = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
POLL = {"id": "1", "question": "When?", "options": [], "total_voter_count": 0, "type": "regular"}
POLL |= {"is_closed": False, "is_anonymous": True, "allows_multiple_answers": False}


class Telegram(StandIn):
    has = frozenset(
        {"reply", "forward", "private thread", "location", "contact", "edit", "odd", "link", "voice", "voice note"}
        | {"menu", "quiet"}
    )
    conflict = None  # with which getUpdates is refused

    async def open(self):
        await super().open()
        self.keys, self.table = {"TELEGRAM_BOT_TOKEN": "42:telegram-token"}, {"base_url": self.url}
        self.updates, self.typing, self.blocked, self._count = [], 0, set(), 0

    def update(self, **content):
        self._count += 1
        self.updates.append({"update_id": self._count, **content})

    async def push(self, said):
        if said.edits:
            edited = {"message_id": said.edits.id, "edit_date": int(said.at)}
            return self.update(edited_message=self.message(said) | edited)
        self.update(message=self.message(said))

    def message(self, said):
        chat = {"id": -100, "type": "supergroup"} if said.group else {"id": int(said.account), "type": "private"}
        sender = {"id": int(said.account), "is_bot": False, "first_name": f"User {said.account}"}
        message = {"message_id": said.id, "date": int(said.at), "chat": chat, "from": sender, **self._content(said)}
        envelope = {"date": 1, "chat": chat, "from": sender}
        if said.thread:
            start = {"message_id": said.thread.id, "forum_topic_created": {"name": "A topic", "icon_color": 7322096}}
            message |= {"is_topic_message": True, "message_thread_id": said.thread.id}
            message["reply_to_message"] = envelope | start
        if isinstance(earlier := said.reply_to, Shown):
            message["reply_to_message"] = envelope | {"message_id": earlier.id, "from": BOT, "text": earlier.text}
        elif earlier:
            message["reply_to_message"] = self.message(earlier)
        if said.forwarded:
            message["forward_origin"] = {"type": "hidden_user", "date": 1, "sender_user_name": WRITER}
        return message

    def _content(self, said):
        if said.file:
            self.blob(said)
            file = {"file_id": str(said.id), "file_unique_id": "u"}
            if said.voice:
                return {"voice": file | {"duration": 1, "mime_type": "audio/ogg"}}
            caption = {"caption": "@perdure_bot " * said.mention + said.text} if said.text else {}
            if said.file[1].startswith("image/"):
                thumbnail = {"file_id": "small", "file_unique_id": "s", "width": 90, "height": 90}
                return caption | {"photo": [thumbnail, file | {"width": 900, "height": 900}]}
            return caption | {"document": file | {"file_name": said.file[0], "mime_type": said.file[1]}}
        if said.location:
            return {"location": {"latitude": PLACE[0], "longitude": PLACE[1]}}
        if said.contact:
            return {"contact": {"first_name": CARD[0], "phone_number": CARD[1]}}
        if said.odd:
            return {"poll": POLL}
        link = {"type": "text_link", "offset": 0, "length": units(said.text), "url": LINK}
        return {"text": "@perdure_bot " * said.mention + said.text, "entities": [link] * said.link}

    async def press(self, data, account):
        sender = {"id": int(account), "is_bot": False, "first_name": "User"}
        message = {"message_id": 1, "date": 1, "chat": {"id": int(account), "type": "private"}}
        query = {"id": str(self._count), "from": sender, "chat_instance": "1", "data": data, "message": message}
        self.update(callback_query=query)

    async def choose(self, command):
        await self.say(f"/{command}")

    async def answer(self, request, body):
        token, _, method = request.path.rpartition("/")
        if token == "/file/bot42:telegram-token":
            return web.Response(body=self.blobs[method])
        assert token == "/bot42:telegram-token"
        if method == "sendMessage" and self.throttled():
            return reply({"ok": False, "description": "Too Many Requests", "parameters": {"retry_after": 1}}, 429)
        if method == "getUpdates" and self.conflict:
            return reply({"ok": False, "error_code": 409, "description": self.conflict}, 409)
        if body.get("chat_id") in self.blocked:
            return reply({"ok": False, "description": "Forbidden: bot was blocked by the user"}, 403)
        return {"ok": True, "result": await self._result(method, body)}

    async def _result(self, method, body):
        if method == "getMe":
            return BOT
        if method == "getUpdates":
            self.updates = [each for each in self.updates if each["update_id"] >= int(body.get("offset", 0))]
            for _ in range(int(body.get("timeout", 0)) * 50):
                if self.updates:
                    break
                await asyncio.sleep(0.02)
            return [each for each in self.updates if each.keys() & set(json.loads(body["allowed_updates"]))][:100]
        if method == "deleteWebhook":
            assert body.get("drop_pending_updates") != "true"
            self.conflict = None
            return True
        if method == "setMyCommands":
            commands = json.loads(body["commands"])
            assert len(commands) <= 100 and all(0 < len(each["description"]) <= 256 for each in commands)
            self.menu = [re.fullmatch("[a-z0-9_]{1,32}", each["command"])[0] for each in commands]
            return True
        if method == "deleteMessage":
            return self.remove(body["message_id"]) or True
        if method == "getFile":
            return {"file_id": body["file_id"], "file_unique_id": "u", "file_path": body["file_id"]}
        if method in ("sendChatAction", "answerCallbackQuery"):
            self.typing += method == "sendChatAction"
            return True
        number = body.get("message_id", 0)
        if method in ("sendDocument", "sendPhoto"):
            self.files.append(body[method[4:].lower()].file.read())
        elif method == "sendVoice":
            self.voice_notes.append(body["voice"].file.read())
        elif method == "editMessageText":
            self.revise(number, parsed(body))
        else:
            assert method == "sendMessage"
            keys = [
                key["callback_data"]
                for row in json.loads(body.get("reply_markup", "{}")).get("inline_keyboard", [])
                for key in row
            ]
            assert all(len(key.encode()) <= 64 for key in keys)
            how = {"quiet": body.get("disable_notification") == "true", "thread": body.get("message_thread_id")}
            number = self.show("group" if body["chat_id"] == "-100" else body["chat_id"], parsed(body), keys, **how)
        return {"message_id": int(number), "date": 1, "chat": {"id": int(body["chat_id"]), "type": "private"}}


def parsed(body):
    assert body["parse_mode"] == "HTML"
    try:
        root = ElementTree.fromstring(f"<b>{body['text']}</b>")
    except ElementTree.ParseError as error:
        raise ValueError("can't parse entities") from error
    assert {node.tag for node in root.iter()} <= {"b", "i", "s", "a", "code", "pre"}
    text = "".join(root.itertext())
    assert text.strip() and units(text) <= 4096
    return text

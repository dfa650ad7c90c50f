import asyncio
import json
from xml.etree import ElementTree

from aiohttp import web

from tests.gateway.platforms.base import StandIn, reply, units

BOT = {"id": 42, "is_bot": True, "first_name": "Perdure", "username": "perdure_bot"}


class Telegram(StandIn):
    async def open(self):
        await super().open()
        self.keys, self.table = {"TELEGRAM_BOT_TOKEN": "42:telegram-token"}, {"base_url": self.url}
        self.updates, self.typing, self.blocked, self._count = [], 0, set(), 0

    def _update(self, **content):
        self._count += 1
        self.updates.append({"update_id": self._count, **content})

    async def push(self, said):
        chat = {"id": -100, "type": "supergroup"} if said.group else {"id": int(said.account), "type": "private"}
        sender = {"id": int(said.account), "is_bot": False, "first_name": f"User {said.account}"}
        content = {"text": "@perdure_bot " * said.mention + said.text}
        if said.file:
            self.blob(said)
            file = {"file_id": str(said.id), "file_unique_id": "u", "file_name": said.file[0], "duration": 1}
            content = {"caption": said.text, "voice" if said.file[1] == "audio/ogg" else "document": file}
        self._update(message={"message_id": said.id, "date": 1, "chat": chat, "from": sender, **content})

    async def press(self, data, account):
        sender = {"id": int(account), "is_bot": False, "first_name": "User"}
        message = {"message_id": 1, "date": 1, "chat": {"id": int(account), "type": "private"}}
        query = {"id": str(self._count), "from": sender, "chat_instance": "1", "data": data, "message": message}
        self._update(callback_query=query)

    async def answer(self, request, body):
        token, _, method = request.path.rpartition("/")
        if token == "/file/bot42:telegram-token":
            return web.Response(body=self.blobs[method])
        assert token == "/bot42:telegram-token"
        if method == "sendMessage" and self.throttled():
            return reply({"ok": False, "description": "Too Many Requests", "parameters": {"retry_after": 1}}, 429)
        if body.get("chat_id") in self.blocked:
            return reply({"ok": False, "description": "Forbidden: bot was blocked by the user"}, 403)
        return {"ok": True, "result": await self._result(method, body)}

    async def _result(self, method, body):
        if method == "getMe":
            return BOT
        if method == "getUpdates":
            self.updates = [each for each in self.updates if each["update_id"] >= int(body.get("offset", 0))]
            for _ in range(int(body["timeout"]) * 50):
                if self.updates:
                    break
                await asyncio.sleep(0.02)
            return self.updates
        if method == "getFile":
            return {"file_id": body["file_id"], "file_unique_id": "u", "file_path": body["file_id"]}
        if method in ("sendChatAction", "answerCallbackQuery"):
            self.typing += method == "sendChatAction"
            return True
        number = body.get("message_id", 0)
        if method in ("sendDocument", "sendPhoto"):
            self.files.append(body[method[4:].lower()].file.read())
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
            number = self.show("group" if body["chat_id"] == "-100" else body["chat_id"], parsed(body), keys)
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

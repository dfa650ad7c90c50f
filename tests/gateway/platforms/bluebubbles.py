"""BlueBubbles, after messageRouter.ts and MessageSerializer.ts of BlueBubblesApp/bluebubbles-server, at f2e2286."""

from aiohttp import web

from tests.gateway.platforms.base import Shown, Webhook, reply


class BlueBubbles(Webhook):
    finds_sent_messages = True  # in the Messages app's database, after it has handed them over
    user, stranger, throttles = "+15550001", "other@example.com", False
    has = frozenset({"reply", "edit", "odd", "voice", "history"})

    async def open(self):
        await super().open()
        self.keys = {"BLUEBUBBLES_PASSWORD": "bubbles-password", "BLUEBUBBLES_WEBHOOK_SECRET": self.secret}
        self.table = {"base_url": self.url, "port": self.hook_port, "pairing": True}

    def _message(self, said):
        data = {"guid": str((said.edits or said).id), "text": "Perdure, " * said.mention + said.text or None}
        data |= {"isFromMe": False, "itemType": 0, "handle": {"address": said.account, "service": "iMessage"}}
        data["chats"] = [{"guid": "iMessage;+;group" if said.group else f"iMessage;-;{said.account}"}]
        data["dateEdited"] = int(said.at * 1000) if said.edits else None
        if said.file:
            self.blob(said)
            name = "Audio Message.caf" if said.voice else said.file[0]
            data["attachments"] = [{"guid": str(said.id), "transferName": name, "mimeType": said.file[1]}]
        if earlier := said.reply_to:
            data["threadOriginatorGuid"] = f"{'out' * isinstance(earlier, Shown)}{earlier.id}"
        if said.odd:
            data["balloonBundleId"] = "com.apple.DigitalTouchBalloonProvider"
        return data

    async def post(self, said, key):
        event = {"type": "new-message", "data": self._message(said)}
        if said.edits:
            event = {"type": "updated-message", "data": self._message(said) | {"chats": []}}
        return (await self.hook(params={"secret": key}, json=event))[0]

    def _find(self, guid):
        if guid.startswith("out"):
            return {"guid": guid, "text": self.shown[int(guid[3:]) - 1].text, "isFromMe": True, "handle": None}
        return next(data for said in reversed(self.said) if (data := self._message(said))["guid"] == guid)

    async def answer(self, request, body):
        assert request.query["password"] == "bubbles-password"
        path = request.path.removeprefix("/api/v1/")
        if path.startswith("attachment/"):
            return web.Response(body=self.blobs[path.split("/")[1]])
        if path == "message/query":
            assert body["sort"] == "ASC" and "chats" in body["with"]
            return {
                "status": 200,
                "data": [self._message(said) for said in self.said if said.at * 1000 > body["after"]],
            }
        if path.startswith("message/") and request.method == "GET":
            return {"status": 200, "data": self._find(path.removeprefix("message/"))}
        if path == "message/attachment":
            self.files.append(body["attachment"].file.read())
        elif path != "ping":
            assert path == "message/text" and body["tempGuid"] and body["message"]
            self.show(body["chatGuid"].rpartition(";")[2], body["message"])
        if path != "ping" and not self.finds_sent_messages:
            error = {"type": "iMessage Error", "message": "Failed to send message! See attached message error code."}
            return reply({"status": 500, "message": "Message Send Error", "error": error, "data": None}, 500)
        return {"status": 200}

"""DingTalk, after open-dingtalk/developerpedia at 211653f.

A reply follows DingTalk-Real-AI/dingtalk-openclaw-connector at 9777689.
"""

import json

from tests.gateway.platforms.base import Shown, StandIn, reply


class DingTalk(StandIn):
    takes_files = False
    has = frozenset({"reply", "odd"})
    token = "granted"  # the one that is valid now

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
            "chatbotUserId": "robot",
        }
        data |= {"conversationType": "12"[said.group], "msgtype": "text", "text": {"content": said.text}}
        if said.file:
            content = {"richText": [{"text": said.text}, {"downloadCode": self.blob(said), "type": "picture"}]}
            data |= {"msgtype": "richText", "content": content}
            del data["text"]
        if earlier := said.reply_to:
            sender = "robot" if isinstance(earlier, Shown) else earlier.account
            quoted = {
                "msgType": "text",
                "msgId": str(earlier.id),
                "senderId": sender,
                "content": {"text": earlier.text},
            }
            data["text"] |= {"isReplyMsg": True, "repliedMsg": quoted}
        if said.voice:
            data |= {"msgtype": "audio", "content": {"downloadCode": "code", "recognition": said.text}}
            del data["text"]
        if said.odd:
            data |= {"msgtype": "interactiveCard", "content": {}}
            del data["text"]
        headers = {"topic": "/v1.0/im/bot/messages/get", "messageId": str(said.id)}
        await self.emit({"type": "CALLBACK", "headers": headers, "data": json.dumps(data)})

    async def answer(self, request, body):
        if request.path == "/v1.0/gateway/connections/open":
            assert (body["clientId"], body["clientSecret"]) == ("ding", "dingtalk-secret")
            return {"endpoint": self.ws_url, "ticket": "ticket"}
        if request.path == "/v1.0/oauth2/accessToken":
            assert (body["appKey"], body["appSecret"]) == ("ding", "dingtalk-secret")
            return {"accessToken": self.token, "expireIn": 7200}
        if request.headers["x-acs-dingtalk-access-token"] != self.token:
            return reply({"code": "InvalidAuthentication"}, 400)
        assert body["robotCode"] == "ding"
        if request.path == "/v1.0/robot/messageFiles/download":
            return {"downloadUrl": body["downloadCode"]}
        if self.throttled():
            return reply({"code": "Forbidden.AccessDenied.QpsLimitForApi"}, 403)
        assert len(body["msgParam"].encode()) <= 15_000
        to = "group" if request.path == "/v1.0/robot/groupMessages/send" else body["userIds"][0]
        self.show(to, json.loads(body["msgParam"])["text"])
        return {"processQueryKey": "1"}

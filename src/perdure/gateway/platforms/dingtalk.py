"""DingTalk: a robot in Stream mode. A chat is a staff id, or a group's conversation id, which starts with cid."""

import json
import time
from contextlib import suppress
from typing import Any

import aiohttp
from dingtalk_stream import AckMessage, CallbackMessage, ChatbotMessage, SystemHandler, SystemMessage

from perdure.core.markers import VOICE_MEMO
from perdure.core.settings.gateway import DingTalk
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, Outgoing
from perdure.gateway.faults import NotSentError, RateLimitedError, RefusedError
from perdure.schemas.gateway import Attachment, Incoming, Quote


def _parameter(text: str) -> str:
    return json.dumps({"title": "Perdure", "text": text}, ensure_ascii=False)


def _table(content: Any) -> dict[str, Any]:
    """A message's content is an object, or that object as JSON."""
    if isinstance(content, str):
        with suppress(ValueError):
            content = json.loads(content)
    return content if isinstance(content, dict) else {}


def _read(content: dict[str, Any]) -> tuple[str, list[Attachment]]:
    if spoken := content.get("recognition"):  # DingTalk transcribes voice itself
        return f"{VOICE_MEMO} {spoken}", []
    parts = content.get("richText") or [content]
    files = [
        Attachment(reference=each["downloadCode"], name=each.get("fileName", "file"))
        for each in parts
        if "downloadCode" in each
    ]
    return "".join(each.get("text", "") for each in parts), files


class DingTalkAdapter(Adapter[DingTalk]):
    """The library reads and answers frames. Its connection loop blocks and cannot be cancelled, so it is not used."""

    limit = 15_000
    dialect = markup.MARKDOWN
    pace = 0.2
    measure = staticmethod(lambda text: markup.utf8_bytes(_parameter(text)))

    async def listen(self) -> None:
        self._base = self.settings.base_url.rstrip("/")
        self._secret = self.keys["DINGTALK_CLIENT_SECRET"]
        self._token = ""
        self._expires = 0.0
        wanted = [{"type": "CALLBACK", "topic": ChatbotMessage.TOPIC}]
        login = {"clientId": self.settings.client_id, "clientSecret": self._secret, "subscriptions": wanted}
        opened = await web.call("POST", f"{self._base}/v1.0/gateway/connections/open", json=login)
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(opened["endpoint"], params={"ticket": opened["ticket"]}, heartbeat=30) as socket,
        ):
            self.inbox.connected()
            async for frame in socket:
                if (data := frame.json())["type"] == SystemMessage.TYPE:
                    system = SystemMessage.from_dict(data)
                    if system.headers.topic == SystemMessage.TOPIC_DISCONNECT:
                        return
                    answer = await SystemHandler().raw_process(system)
                else:
                    callback = CallbackMessage.from_dict(data)
                    answer = AckMessage()
                    await self._message(callback.data)
                    answer.headers.message_id = callback.headers.message_id
                    answer.headers.content_type = "application/json"
                    answer.code = AckMessage.STATUS_OK
                    answer.data = {"response": None}
                await socket.send_json(answer.to_dict())

    async def _message(self, data: dict[str, Any]) -> None:
        message = ChatbotMessage.from_dict(data)
        account = message.sender_staff_id or message.sender_id
        group = message.conversation_type != "1"
        written = data.get("text") or {}
        content = _table(data.get("content"))
        text, files = _read(content | {"text": written["content"]} if "content" in written else content)
        incoming = Incoming(
            chat=message.conversation_id if group else account,
            id=message.message_id,
            account=account,
            name=message.sender_nick or "",
            text=text,
            group=message.conversation_id if group else None,
            addressed=bool(message.is_in_at_list),
            attachments=files,
        )
        if earlier := written.get("repliedMsg") or content.get("repliedMsg"):
            text, files = _read(_table(earlier.get("content")))
            by_agent = earlier.get("senderId", "") == message.chatbot_user_id
            incoming.reply_to = Quote(by_agent=by_agent, text=text, attachments=files)
        if not incoming.is_readable and data.get("msgtype") != "text":
            incoming.unsupported = "that kind of message"
        await self.inbox.receive(incoming)

    async def _call(self, path: str, body: dict[str, Any]) -> Any:
        if time.monotonic() >= self._expires:
            login = {"appKey": self.settings.client_id, "appSecret": self._secret}
            granted = await web.call("POST", f"{self._base}/v1.0/oauth2/accessToken", json=login)
            self._token = granted["accessToken"]
            self._expires = time.monotonic() + granted["expireIn"] - 300
        headers = {"x-acs-dingtalk-access-token": self._token}
        body = body | {"robotCode": self.settings.client_id}
        try:
            return await web.call("POST", f"{self._base}/v1.0/robot/{path}", json=body, headers=headers)
        except RefusedError as error:
            if "InvalidAuthentication" not in str(error):  # a token that has expired is answered with 400
                raise
            self._expires = 0
            raise NotSentError(str(error)) from None

    async def send(self, message: Outgoing) -> None:
        content = {"msgKey": "sampleMarkdown", "msgParam": _parameter(message.text)}
        if message.chat.startswith("cid"):
            await self._call("groupMessages/send", content | {"openConversationId": message.chat})
            return
        sent = await self._call("oToMessages/batchSend", {**content, "userIds": [message.chat]})
        if sent.get("flowControlledStaffIdList"):
            raise RateLimitedError(60)
        if sent.get("invalidStaffIdList"):
            raise RefusedError(f"{message.chat} is not a staff id.")

    async def download(self, attachment: Attachment) -> bytes:
        found = await self._call("messageFiles/download", {"downloadCode": attachment.reference})
        return await web.fetch(found["downloadUrl"])

    def fault(self, error: Exception) -> Exception:
        if "QpsLimit" in str(error):  # it comes as HTTP 403
            return RateLimitedError(2)
        return error

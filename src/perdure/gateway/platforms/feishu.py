"""Feishu and Lark: the Open API and its encrypted, signed webhook. A chat is an open id, GROUP or GROUP/THREAD."""

import asyncio
import hashlib
import json
import re
from typing import Any

import lark_oapi as lark
from aiohttp.web import HTTPBadRequest, Request, Response, json_response
from lark_oapi.api.im import v1 as im
from lark_oapi.core.utils import AESCipher

from perdure.core.settings.gateway import Feishu
from perdure.gateway import web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import RateLimitedError, http_fault
from perdure.schemas.gateway import Attachment, Incoming

_TOO_FAST = (99991400, 230020)
_BAD_TOKEN = (99991661, 99991663)


class FeishuAdapter(Adapter[Feishu]):
    limit = 10_000
    pace = 0.2  # of a request's 150 KB, a character can take 12 bytes once escaped twice

    async def listen(self) -> None:
        app = lark.Client.builder().app_id(self.settings.app_id).app_secret(self.keys["FEISHU_APP_SECRET"])
        self._client = app.domain(self.settings.base_url.rstrip("/")).timeout(60).log_level(lark.LogLevel.ERROR).build()
        self._own = json.loads(await self._call(lark.HttpMethod.GET, "bot/v3/info"))["bot"]["open_id"]
        await web.serve_webhook(self.settings, self.inbox, self._webhook)

    async def _webhook(self, request: Request) -> Response:
        body = await request.read()
        key = self.keys["FEISHU_ENCRYPT_KEY"]
        headers = request.headers
        if signature := headers.get("x-lark-signature"):
            signed = f"{headers['x-lark-request-timestamp']}{headers['x-lark-request-nonce']}{key}".encode() + body
            web.require_signature(signature, hashlib.sha256(signed).hexdigest())
        event = json.loads(AESCipher(key).decrypt_str(json.loads(body)["encrypt"]))
        if event.get("type") == "url_verification":  # the one request that Feishu encrypts but does not sign
            return json_response({"challenge": event["challenge"]})
        if not signature:
            raise HTTPBadRequest  # as for a body that does not decrypt, so that the two cannot be told apart
        if (
            event["header"]["event_type"] == "im.message.receive_v1"
            and event["event"]["sender"]["sender_type"] == "user"
        ):
            await self._message(event["event"]["message"], event["event"]["sender"]["sender_id"]["open_id"])
        return json_response({})

    async def _message(self, message: dict[str, Any], account: str) -> None:
        content = json.loads(message["content"])
        private = message["chat_type"] == "p2p"
        lines = [[content]]
        if message["message_type"] == "post":
            lines = content.get("content")
        text = "\n".join("".join(part.get("text", "") for part in line) for line in lines)
        mentions = {each["key"]: each for each in message.get("mentions") or []}
        for key, each in sorted(mentions.items(), reverse=True):
            if each["id"]["open_id"] == self._own:
                text = text.replace(key, "")
            else:
                text = text.replace(key, f"@{each['name']}")
        chat = account if private else message["chat_id"]
        if not private and message.get("thread_id"):
            chat += f"/{message.get('root_id') or message['message_id']}"
        spoken = message["message_type"] == "audio"
        await self.inbox.receive(
            Incoming(
                chat=chat,
                id=message["message_id"],
                account=account,
                text=text,
                group=None if private else message["chat_id"],
                addressed=any(each["id"]["open_id"] == self._own for each in mentions.values()),
                attachments=[
                    Attachment(
                        reference=f"{message['message_id']}/resources/{part[f'{kind}_key']} {kind}",
                        name=part.get("file_name", "voice.ogg" if spoken else kind),
                        media_type="audio/ogg" if spoken else "",
                    )
                    for line in lines
                    for part in line
                    for kind in ("image", "file")
                    if f"{kind}_key" in part
                ],
            )
        )

    async def _call(self, method: Any, path: str, body: Any = None, **query: str) -> bytes:
        request = lark.BaseRequest.builder().http_method(method).uri(f"/open-apis/{path}").body(body)
        request = request.headers({"Content-Type": "application/json; charset=utf-8"})
        request = request.token_types({lark.AccessTokenType.TENANT}).queries(list(query.items())).build()
        # The library's async calls still fetch their token synchronously.
        return bytes(_checked(await asyncio.to_thread(self._client.request, request)).raw.content)

    async def _post(self, message: Outgoing, kind: str, content: dict[str, str]) -> None:
        chat, _, thread = message.chat.partition("/")
        body = {"msg_type": kind, "content": json.dumps(content, ensure_ascii=False), "uuid": message.key}
        if thread:
            await self._call(lark.HttpMethod.POST, f"im/v1/messages/{thread}/reply", {**body, "reply_in_thread": True})
        else:
            kind = "open_id" if chat.startswith("ou_") else "chat_id"
            await self._call(lark.HttpMethod.POST, "im/v1/messages", body | {"receive_id": chat}, receive_id_type=kind)

    async def send(self, message: Outgoing) -> None:
        await self._post(message, "text", {"text": re.sub(r"<(?=at\b)", "<\u200b", message.text, flags=re.I)})

    async def send_file(self, message: Outgoing, file: File) -> None:
        body = (
            im.CreateFileRequestBody.builder().file_type("stream").file_name(file.name).file((file.name, file.content))
        )
        request = im.CreateFileRequest.builder().request_body(body.build()).build()
        stored = _checked(await asyncio.to_thread(self._client.im.v1.file.create, request))
        await self._post(message, "file", {"file_key": stored.data.file_key})

    async def download(self, attachment: Attachment) -> bytes:
        path, kind = attachment.reference.split()
        return await self._call(lark.HttpMethod.GET, f"im/v1/messages/{path}", type=kind)


def _checked(response: Any) -> Any:
    if response.code in _TOO_FAST:
        raise RateLimitedError(float(response.raw.headers.get("x-ogw-ratelimit-reset", 1)))
    if response.code or response.raw.status_code >= 400:
        status = max(400, response.raw.status_code)
        if response.code in _BAD_TOKEN:
            status = 401
        raise http_fault(status, f"{response.code} {response.msg}")
    return response

"""Feishu and Lark: the Open API and its encrypted, signed webhook. A chat is an open id or a group's, and /THREAD."""

import asyncio
import hashlib
import json
import re
from contextlib import suppress
from itertools import takewhile
from typing import Any

import lark_oapi as lark
from aiohttp.web import HTTPBadRequest, Request, Response, json_response
from lark_oapi.api.im import v1 as im
from lark_oapi.core.utils import AESCipher

from perdure.core.settings.gateway import Feishu
from perdure.gateway import web
from perdure.gateway.adapter import THREAD_MESSAGES, Adapter, File, Outgoing
from perdure.gateway.faults import RateLimitedError, RefusedError, http_fault
from perdure.schemas.gateway import Attachment, Incoming, Location, Quote

_TOO_FAST = (99991400, 230020)
_BAD_TOKEN = (99991661, 99991663)
_IMAGE_BYTES = 10_000_000
_READABLE = ("text", "post", "image", "file", "audio", "media", "location")


class FeishuAdapter(Adapter[Feishu]):
    limit = 10_000  # of a request's 150 KB, a character can take 12 bytes once escaped twice
    pace = 0.2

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
        mentions = {each["key"]: (each["id"]["open_id"], each["name"]) for each in message.get("mentions") or []}
        incoming = self._content(message["message_id"], message["message_type"], message["content"], mentions)
        is_private = message["chat_type"] == "p2p"
        incoming.account = account
        incoming.chat = account if is_private else message["chat_id"]
        incoming.group = None if is_private else message["chat_id"]
        incoming.addressed = any(open_id == self._own for open_id, _ in mentions.values())
        if message.get("thread_id"):
            incoming.chat += f"/{message.get('root_id') or message['message_id']}"
            incoming.thread_id = message["thread_id"]
        elif message.get("parent_id"):
            incoming.reply_to = Quote(id=message["parent_id"])
        if message["message_type"] == "merge_forward":
            with suppress(RefusedError):  # without the right to read messages, it stays unsupported
                items = await self._items(f"im/v1/messages/{incoming.id}")
                incoming.forwarded = [self._quote(each) for each in items if each.get("upper_message_id")]
                incoming.unsupported = ""
        await self.inbox.receive(incoming)

    def _content(self, message_id: str, kind: str, written: str, mentions: dict[str, tuple[str, str]]) -> Incoming:
        """Who sent it, and where, is left to the caller. `mentions` has an open id and a name for each placeholder."""
        incoming = Incoming(chat="-", id=message_id, account="-")
        if kind not in _READABLE:
            incoming.unsupported = "a sticker" if kind == "sticker" else "that kind of message"
            return incoming
        content = json.loads(written)
        lines = [[content]]
        if kind == "post":
            lines = [[{"text": content.get("title", "")}], *content["content"]]
        text = "\n".join("".join(map(_written, line)) for line in lines).strip()
        for key, (open_id, name) in sorted(mentions.items(), reverse=True):
            text = text.replace(key, "" if open_id == self._own else f"@{name}")
        incoming.text = text
        incoming.attachments = [
            each for line in lines for part in line if (each := _attachment(message_id, kind, part))
        ]
        if kind == "location":
            incoming.locations = [Location.model_validate(content)]
        return incoming

    def _quote(self, item: dict[str, Any]) -> Quote:
        mentions = {each["key"]: (each["id"], each["name"]) for each in item.get("mentions") or []}
        kind = "deleted" if item.get("deleted") else item["msg_type"]
        quote = self._content(item["message_id"], kind, item["body"]["content"], mentions).as_quote(
            item["sender"]["id"]
        )
        quote.by_agent = item["sender"]["id"] == self.settings.app_id
        return quote

    async def _items(self, path: str, **query: str) -> list[dict[str, Any]]:
        return list(json.loads(await self._call(lark.HttpMethod.GET, path, **query))["data"]["items"])

    async def look_up(self, message: Incoming, message_id: str) -> Quote:
        return self._quote((await self._items(f"im/v1/messages/{message_id}"))[0])

    async def thread(self, message: Incoming) -> list[Quote]:
        place = {"container_id_type": "thread", "container_id": message.thread_id}
        latest = await self._items(
            "im/v1/messages", sort_type="ByCreateTimeDesc", page_size=str(THREAD_MESSAGES), **place
        )
        return [
            self._quote(each) for each in takewhile(lambda each: each["message_id"] != message.id, reversed(latest))
        ]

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
        if file.is_image and len(file.content) <= _IMAGE_BYTES:
            body = im.CreateImageRequestBody.builder().image_type("message").image((file.name, file.content))
            request = im.CreateImageRequest.builder().request_body(body.build()).build()
            stored = _checked(await asyncio.to_thread(self._client.im.v1.image.create, request))
            await self._post(message, "image", {"image_key": stored.data.image_key})
        else:
            await self._post(message, "file", {"file_key": await self._upload(file, "stream")})

    async def send_voice(self, message: Outgoing, file: File) -> None:
        await self._post(message, "audio", {"file_key": await self._upload(file, "opus")})

    async def _upload(self, file: File, kind: str) -> str:
        body = im.CreateFileRequestBody.builder().file_type(kind).file_name(file.name).file((file.name, file.content))
        if file.voice_seconds:
            body = body.duration(round(file.voice_seconds * 1000))
        request = im.CreateFileRequest.builder().request_body(body.build()).build()
        return str(_checked(await asyncio.to_thread(self._client.im.v1.file.create, request)).data.file_key)

    async def download(self, attachment: Attachment) -> bytes:
        path, kind = attachment.reference.split()
        return await self._call(lark.HttpMethod.GET, f"im/v1/messages/{path}", type=kind)


def _written(part: dict[str, Any]) -> str:
    if part.get("tag") == "a":
        return f"{part['text']} ({part['href']})"
    return str(part["user_id"] if part.get("tag") == "at" else part.get("text", ""))


def _attachment(message_id: str, kind: str, part: dict[str, Any]) -> Attachment | None:
    """A video has a file and an image, which is only its cover."""
    resource = next((each for each in ("file", "image") if f"{each}_key" in part), None)
    if not resource:
        return None
    return Attachment(
        reference=f"{message_id}/resources/{part[f'{resource}_key']} {resource}",
        name=part.get("file_name", "voice.ogg" if kind == "audio" else resource),
        is_voice=kind == "audio",
    )


def _checked(response: Any) -> Any:
    if response.code in _TOO_FAST:
        raise RateLimitedError(float(response.raw.headers.get("x-ogw-ratelimit-reset", 1)))
    if response.code or response.raw.status_code >= 400:
        status = max(400, response.raw.status_code)
        if response.code in _BAD_TOKEN:
            status = 401
        raise http_fault(status, f"{response.code} {response.msg}")
    return response

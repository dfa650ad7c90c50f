"""Mattermost: its websocket and REST API. A chat is CHANNEL or CHANNEL/THREAD."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import httpx
from mattermostautodriver import AsyncDriver, exceptions

from perdure.core.chat import Attachment, Incoming
from perdure.core.settings.gateway import Mattermost
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing, RefusedError, http_fault

_REFUSALS = (
    exceptions.InvalidOrMissingParameters,
    exceptions.NotEnoughPermissions,
    exceptions.ResourceNotFound,
    exceptions.ContentTooLarge,
    exceptions.FeatureDisabled,
)


class MattermostAdapter(Adapter[Mattermost]):
    limit, dialect, edits = 16_383, markup.MARKDOWN, True

    async def listen(self) -> None:
        self._base, token = f"{self.settings.base_url.rstrip('/')}/api/v4", self.keys["MATTERMOST_TOKEN"]
        url, self._headers = urlsplit(self._base), {"authorization": f"Bearer {token}"}
        port = url.port or (443 if url.scheme == "https" else 80)
        place = {"scheme": url.scheme, "url": url.hostname, "port": port, "basepath": url.path}
        async with AsyncDriver(place | {"token": token, "request_timeout": 60}) as driver:
            self._api, self._me = driver.client, await driver.login()
            async with (
                aiohttp.ClientSession() as http,
                http.ws_connect(f"{self._base}/websocket", headers=self._headers, heartbeat=30) as socket,
            ):
                async for frame in socket:
                    event = frame.json()
                    if event.get("event") == "hello":
                        self.inbox.connected()
                    elif event.get("event") == "posted":
                        await self._posted(event["data"])

    async def _posted(self, data: dict[str, Any]) -> None:
        post, private = json.loads(data["post"]), data["channel_type"] == "D"
        # A webhook posts under the id of whoever made it.
        automatic = any((post.get("props") or {}).get(name) == "true" for name in ("from_bot", "from_webhook"))
        if automatic or post.get("type") or post["user_id"] == self._me["id"]:
            return
        text, mentions = re.subn(rf"@{re.escape(self._me['username'])}(?![\w-])", "", post["message"], flags=re.I)
        await self.inbox.receive(
            Incoming(
                chat=post["channel_id"] + ("" if private else f"/{post.get('root_id') or post['id']}"),
                id=post["id"],
                account=post["user_id"],
                name=data.get("sender_name", ""),
                text=text,
                group=None if private else post["channel_id"],
                addressed=bool(mentions),
                attachments=[
                    Attachment(reference=each["id"], name=each["name"], media_type=each.get("mime_type", ""))
                    for each in (post.get("metadata") or {}).get("files", [])
                ],
            )
        )

    async def _post(self, message: Outgoing, **content: Any) -> str:
        channel, _, thread = message.chat.partition("/")
        post = {"channel_id": channel, "root_id": thread, "pending_post_id": message.key, "message": message.text}
        return str((await self._api.post("/posts", options=post | content))["id"])

    async def send(self, message: Outgoing) -> str:
        return await self._post(message)

    async def edit(self, message: Outgoing, message_id: str) -> None:
        await self._api.put(f"/posts/{message_id}/patch", options={"message": message.text})

    async def typing(self, message: Outgoing) -> None:
        channel, _, thread = message.chat.partition("/")
        await self._api.post(f"/users/{self._me['id']}/typing", options={"channel_id": channel, "parent_id": thread})

    async def send_file(self, message: Outgoing, file: File) -> None:
        form = {"channel_id": message.chat.partition("/")[0]}
        stored = await self._api.post("/files", data=form, files={"files": (file.name, file.content)})
        await self._post(message, file_ids=[stored["file_infos"][0]["id"]])

    async def download(self, attachment: Attachment) -> bytes:
        return await web.fetch(f"{self._base}/files/{attachment.reference}", headers=self._headers)

    def fault(self, error: Exception) -> Exception:
        if isinstance(error, httpx.HTTPStatusError):
            return http_fault(error.response.status_code, error.response.text, error.response.headers)
        return RefusedError(str(error)) if isinstance(error, _REFUSALS) else error

"""Mattermost: its websocket and REST API. A chat is CHANNEL or CHANNEL/THREAD.

It uses plain HTTP, since mattermostautodriver does not work with the httpx that other platforms' libraries bring.
"""

import json
import re
from typing import Any

import aiohttp

from perdure.core.settings.gateway import Mattermost
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.schemas.gateway import Attachment, Incoming


class MattermostAdapter(Adapter[Mattermost]):
    limit = 16_383
    dialect = markup.MARKDOWN
    edits = True

    async def listen(self) -> None:
        self._base = f"{self.settings.base_url.rstrip('/')}/api/v4"
        self._headers = {"authorization": f"Bearer {self.keys['MATTERMOST_TOKEN']}"}
        self._me = await self._call("GET", "/users/me")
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

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        return await web.call(method, self._base + path, headers=self._headers, **options)

    async def _posted(self, data: dict[str, Any]) -> None:
        post = json.loads(data["post"])
        private = data["channel_type"] == "D"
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
        return str((await self._call("POST", "/posts", json=post | content))["id"])

    async def send(self, message: Outgoing) -> str:
        return await self._post(message)

    async def edit(self, message: Outgoing, message_id: str) -> None:
        await self._call("PUT", f"/posts/{message_id}/patch", json={"message": message.text})

    async def typing(self, message: Outgoing) -> None:
        channel, _, thread = message.chat.partition("/")
        await self._call("POST", f"/users/{self._me['id']}/typing", json={"channel_id": channel, "parent_id": thread})

    async def send_file(self, message: Outgoing, file: File) -> None:
        form = aiohttp.FormData({"channel_id": message.chat.partition("/")[0]})
        form.add_field("files", file.content, filename=file.name)
        stored = await self._call("POST", "/files", data=form)
        await self._post(message, file_ids=[stored["file_infos"][0]["id"]])

    async def download(self, attachment: Attachment) -> bytes:
        return await web.fetch(f"{self._base}/files/{attachment.reference}", headers=self._headers)

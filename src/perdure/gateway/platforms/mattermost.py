"""Mattermost: its websocket and REST API. A chat is CHANNEL or CHANNEL/THREAD.

It uses plain HTTP, since mattermostautodriver does not work with the httpx that other platforms' libraries bring.
"""

import json
import re
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import Any

import aiohttp

from perdure.core.settings.gateway import Mattermost
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import RefusedError
from perdure.gateway.history import MOST_CHATS, MOST_MESSAGES, History
from perdure.schemas.gateway import Attachment, Incoming, Quote

Post = dict[str, Any]


class MattermostAdapter(Adapter[Mattermost]):
    limit = 16_383
    dialect = markup.MARKDOWN
    edits = True

    async def listen(self) -> None:
        self._base = f"{self.settings.base_url.rstrip('/')}/api/v4"
        self._headers = {"authorization": f"Bearer {self.keys['MATTERMOST_TOKEN']}"}
        self._me = await self._call("GET", "/users/me")
        self._known: dict[str, Any] = {}
        history = History(self.inbox, self.fault)
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(f"{self._base}/websocket", headers=self._headers, heartbeat=30) as socket,
        ):
            async for frame in socket:
                event = frame.json()
                if event.get("event") == "hello":
                    await history.catch_up(self._read_since, self._channels(await self.inbox.chats()))
                    self.inbox.connected()
                elif event.get("event") in ("posted", "post_edited"):
                    post = json.loads(event["data"]["post"])
                    await self._receive(post, event["data"], is_edit=event["event"] == "post_edited")
                    await history.advance()

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        return await web.call(method, self._base + path, headers=self._headers, **options)

    async def _about(self, path: str, field: str) -> str:
        """Of a user or a channel, which is asked for once."""
        if path not in self._known:
            try:
                self._known[path] = await self._call("GET", path)
            except RefusedError:
                return ""
        return str(self._known[path].get(field, ""))

    @staticmethod
    def _channels(chats: list[str]) -> list[str]:
        return list(dict.fromkeys(chat.partition("/")[0] for chat in chats))[:MOST_CHATS]

    async def _read_since(self, channel: str, since: datetime) -> None:
        """The answer also has older posts that have changed since, such as those that got a reply."""
        milliseconds = int(since.timestamp() * 1000)
        found = await self._call("GET", f"/channels/{channel}/posts", params={"since": milliseconds})
        new = [post for post in _in_order(found) if post["create_at"] > milliseconds]
        for post in new[:MOST_MESSAGES]:
            await self._receive(post, {})

    async def _receive(self, post: Post, event: dict[str, Any], is_edit: bool = False) -> None:
        # A webhook posts under the id of whoever made it.
        automatic = any((post.get("props") or {}).get(name) == "true" for name in ("from_bot", "from_webhook"))
        if automatic or post.get("type") or post["user_id"] == self._me["id"] or (is_edit and not post.get("edit_at")):
            return
        channel = post["channel_id"]
        is_private = (event.get("channel_type") or await self._about(f"/channels/{channel}", "type")) == "D"
        text, mentions = re.subn(rf"@{re.escape(self._me['username'])}(?![\w-])", "", post["message"], flags=re.I)
        if not (is_private or mentions):
            return
        root = post.get("root_id") or ""
        embeds = (post.get("metadata") or {}).get("embeds") or []
        linked = [(each.get("data") or {}).get("post") for each in embeds if each.get("type") == "permalink"]
        await self.inbox.receive(
            Incoming(
                chat=channel if is_private and not root else f"{channel}/{root or post['id']}",
                id=f"{post['id']} edit {post['edit_at']}" if is_edit else post["id"],
                account=post["user_id"],
                name=event.get("sender_name") or await self._about(f"/users/{post['user_id']}", "username"),
                text=text,
                group=None if is_private else channel,
                addressed=bool(mentions),
                attachments=_attachments(post),
                forwarded=[await self._quote(each) for each in linked if each],
                thread_id=root,
                edits=post["id"] if is_edit else "",
            )
        )

    async def _quote(self, post: Post) -> Quote:
        """Webhooks put their reports into the attachments of `props`."""
        cards = (post.get("props") or {}).get("attachments") or []
        parts = [post["message"], *(each.get("text") or each.get("fallback") for each in cards)]
        return Quote(
            author=await self._about(f"/users/{post['user_id']}", "username"),
            by_agent=post["user_id"] == self._me["id"],
            text="\n".join(filter(None, parts)),
            attachments=_attachments(post),
        )

    async def thread(self, message: Incoming) -> list[Quote]:
        posts = _in_order(await self._call("GET", f"/posts/{message.thread_id}/thread"))
        earlier = takewhile(lambda post: post["id"] != (message.edits or message.id), posts)
        written = [post for post in earlier if not post.get("type")]
        await self._fetch_authors(written)
        return [await self._quote(post) for post in written]

    async def _fetch_authors(self, posts: list[Post]) -> None:
        """In one call, since a long thread can have hundreds."""
        unknown = {post["user_id"] for post in posts if f"/users/{post['user_id']}" not in self._known}
        if unknown:
            with suppress(RefusedError):
                for user in await self._call("POST", "/users/ids", json=sorted(unknown)):
                    self._known[f"/users/{user['id']}"] = user

    async def _post(self, message: Outgoing, **content: Any) -> str:
        channel, _, thread = message.chat.partition("/")
        post = {"channel_id": channel, "root_id": thread, "pending_post_id": message.key, "message": message.text}
        return str((await self._call("POST", "/posts", json=post | content))["id"])

    async def send(self, message: Outgoing) -> str:
        return await self._post(message)

    async def edit(self, message: Outgoing, message_id: str) -> None:
        await self._call("PUT", f"/posts/{message_id}/patch", json={"message": message.text})

    async def delete(self, message: Outgoing, message_id: str) -> None:
        await self._call("DELETE", f"/posts/{message_id}")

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


def _in_order(listing: dict[str, Any]) -> list[Post]:
    """A post's earlier versions are listed as deleted posts."""
    posts = [listing["posts"][name] for name in reversed(listing["order"])]
    return sorted((post for post in posts if not post.get("delete_at")), key=lambda post: post["create_at"])


def _attachments(post: Post) -> list[Attachment]:
    return [
        Attachment(reference=each["id"], name=each["name"], media_type=each.get("mime_type", ""))
        for each in (post.get("metadata") or {}).get("files") or []
    ]

"""Matrix: the client-server API, in rooms without encryption. A chat is ROOM or ROOM/$THREAD."""

import html
import io
import json
import logging
import re
from typing import Any
from urllib.parse import quote

import nio

from perdure.core.settings.gateway import Matrix
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import RateLimitedError, RefusedError, http_fault
from perdure.schemas.gateway import Attachment, Incoming

log = logging.getLogger(__name__)
_FILES = ("m.image", "m.audio", "m.file", "m.video")


def _content(formatted: str) -> dict[str, Any]:
    lines = re.sub(r"(<pre>.*?</pre>)|\n", lambda found: found[1] or "<br>", formatted, flags=re.S)
    plain = re.sub("<[^>]*>", "", re.sub(r'<a href="([^"]*)">(.*?)</a>', r"\2 (\1)", formatted))
    formats = {"body": html.unescape(plain), "format": "org.matrix.custom.html", "formatted_body": lines}
    return {"msgtype": "m.text", "m.mentions": {}} | formats  # with m.mentions present, no text pings anyone


def _event_bytes(formatted: str) -> int:
    return markup.utf8_bytes(json.dumps(_content(formatted), ensure_ascii=False))


def _checked(response: Any) -> Any:
    if not isinstance(response, nio.ErrorResponse):
        return response
    if response.retry_after_ms:
        raise RateLimitedError(response.retry_after_ms / 1000)
    raise http_fault(response.transport_response.status if response.transport_response else 500, response)


class MatrixAdapter(Adapter[Matrix]):
    # An event may have 65,536 bytes, and an edit holds the content twice.
    limit = 30_000
    measure = staticmethod(_event_bytes)
    dialect = markup.HTML
    edits = True

    async def listen(self) -> None:
        config = nio.AsyncClientConfig(max_timeouts=0, max_limit_exceeded=0, encryption_enabled=False)
        self._client = client = nio.AsyncClient(self.settings.base_url.rstrip("/"), config=config)
        client.access_token = self.keys["MATRIX_ACCESS_TOKEN"]
        try:
            client.user_id = _checked(await client.whoami()).user_id
            since = await self.inbox.cursor()
            wait = 0
            while True:
                batch = _checked(await client.sync(timeout=wait, since=since))
                for room in batch.rooms.invite:
                    await self._consider(room)
                # What was said before the very first start is not answered.
                if since:
                    for room, joined in batch.rooms.join.items():
                        for event in [*await self._gap(room, joined.timeline, since), *joined.timeline.events]:
                            await self._event(room, event.source)
                since = batch.next_batch
                await self.inbox.save_cursor(since)
                if not wait:
                    self.inbox.connected()
                wait = 25_000
        finally:
            await client.close()

    async def _consider(self, room: str) -> None:
        inviter = getattr(self._client.invited_rooms.get(room), "inviter", None)
        if self.settings.pairing or inviter in (*self.settings.owner, *self.settings.allow):
            await self._client.join(room)

    async def _gap(self, room: str, timeline: Any, since: str | None) -> list[Any]:
        """A sync holds only a room's last few events."""
        if not timeline.limited:
            return []
        missed = await self._client.room_messages(room, timeline.prev_batch, since, limit=1000)
        if isinstance(missed, nio.ErrorResponse):
            return []
        return list(reversed(missed.chunk))

    async def _event(self, room: str, event: dict[str, Any]) -> None:
        own = self._client.user_id
        content = event.get("content", {})
        if event.get("type") == "m.room.encrypted":
            log.warning("matrix: %s is encrypted and cannot be read. Use a room without encryption.", room)
        kind = content.get("msgtype")
        body = content.get("body")
        relation = _table(content, "m.relates_to")
        said = kind in ("m.text", *_FILES) and isinstance(body, str) and relation.get("rel_type") != "m.replace"
        if not said or event["sender"] == own:
            return
        try:
            members = {
                each.user_id: each.display_name for each in _checked(await self._client.joined_members(room)).members
            }
        except RefusedError:  # no longer in the room
            return
        private = set(members) == {own, event["sender"]}
        chat = room
        if not private and relation.get("rel_type") == "m.thread":
            chat += f"/{str(relation.get('event_id'))[:255]}"
        names = "|".join(map(re.escape, filter(None, (own, members.get(own)))))
        text = re.sub(rf"^(?:{names}):\s*", "", body)
        attachments = []
        if kind in _FILES:
            file = Attachment(
                reference=str(content.get("url")),
                name=str(content.get("filename") or body),
                media_type="audio/ogg" if kind == "m.audio" else "",
            )
            attachments.append(file)
            if body == file.name:  # it has no caption
                text = ""
        await self.inbox.receive(
            Incoming(
                chat=chat,
                id=event["event_id"],
                account=event["sender"],
                name=members.get(event["sender"]) or "",
                text=text,
                group=None if private else room,
                addressed=own in f"{body} {_table(content, 'm.mentions').get('user_ids')}",
                attachments=attachments,
            )
        )

    async def _post(self, message: Outgoing, content: dict[str, Any]) -> str:
        room, _, thread = message.chat.partition("/$")
        if thread:
            content = {"m.relates_to": {"rel_type": "m.thread", "event_id": f"${thread}"}} | content
        response = await self._client.room_send(room, "m.room.message", content, message.key)
        return str(_checked(response).event_id)

    async def send(self, message: Outgoing) -> str:
        return await self._post(message, _content(message.text))

    async def edit(self, message: Outgoing, message_id: str) -> None:
        content = _content(message.text)
        relation = {"rel_type": "m.replace", "event_id": message_id}
        await self._post(message, content | {"m.new_content": content, "m.relates_to": relation})

    async def typing(self, message: Outgoing) -> None:
        await self._client.room_typing(message.chat.partition("/$")[0], timeout=6000)

    async def send_file(self, message: Outgoing, file: File) -> None:
        size = len(file.content)
        stored, _ = await self._client.upload(io.BytesIO(file.content), file.media_type, file.name, filesize=size)
        content = {
            "body": file.name,
            "url": _checked(stored).content_uri,
            "info": {"mimetype": file.media_type, "size": size},
        }
        await self._post(message, content | {"msgtype": "m.image" if file.is_image else "m.file", "m.mentions": {}})

    async def download(self, attachment: Attachment) -> bytes:
        if not (found := re.fullmatch(r"mxc://(\w[\w.:-]*)/([\w-]+)", attachment.reference)):
            raise RefusedError("That is not the address of a Matrix file.")
        url = f"{self._client.homeserver}/_matrix/client/v1/media/download/{quote(found[1])}/{found[2]}"
        return await web.fetch(url, headers={"authorization": f"Bearer {self._client.access_token}"})


def _table(content: dict[str, Any], key: str) -> dict[str, Any]:
    """An event's content is whatever its sender made it."""
    found = content.get(key)
    return found if isinstance(found, dict) else {}

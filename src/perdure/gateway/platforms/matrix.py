"""Matrix: the client-server API, with end-to-end encryption. A chat is ROOM or ROOM/$THREAD."""

import html
import io
import json
import re
from contextlib import suppress
from itertools import takewhile
from typing import Any
from urllib.parse import quote

import nio
from nio.crypto import decrypt_attachment

from perdure.core.settings.gateway import Matrix
from perdure.gateway import markup, web
from perdure.gateway.adapter import THREAD_MESSAGES, Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, RateLimitedError, RefusedError, http_fault
from perdure.gateway.platforms import matrix_events, matrix_keys
from perdure.gateway.platforms.matrix_events import Event
from perdure.schemas.gateway import Attachment, Incoming, Quote

# A message's key travels apart from it, and may come later.
_KEY_TRIES = 5
_KEY_WAIT_MS = 2000


def _room(chat: str) -> str:
    return chat.partition("/$")[0]


def _content(formatted: str, quiet: bool = False) -> dict[str, Any]:
    lines = re.sub(r"(<pre>.*?</pre>)|\n", lambda found: found[1] or "<br>", formatted, flags=re.S)
    plain = re.sub("<[^>]*>", "", re.sub(r'<a href="([^"]*)">(.*?)</a>', r"\2 (\1)", formatted))
    formats = {"body": html.unescape(plain), "format": "org.matrix.custom.html", "formatted_body": lines}
    return {
        "msgtype": "m.notice" if quiet else "m.text",
        "m.mentions": {},
    } | formats  # with m.mentions present, no text pings anyone


def _event_bytes(formatted: str) -> int:
    return markup.utf8_bytes(json.dumps(_content(formatted), ensure_ascii=False))


def _checked(response: Any) -> Any:
    if not isinstance(response, nio.ErrorResponse):
        return response
    if response.retry_after_ms:
        raise RateLimitedError(response.retry_after_ms / 1000)
    raise http_fault(response.transport_response.status if response.transport_response else 500, response)


class MatrixAdapter(Adapter[Matrix]):
    # An event may have 65,536 bytes, an edit holds the content twice, and encryption adds a third.
    limit = 22_000
    measure = staticmethod(_event_bytes)
    dialect = markup.HTML
    edits = True

    async def listen(self) -> None:
        config = nio.AsyncClientConfig(max_timeouts=0, max_limit_exceeded=0)
        self._client = client = nio.AsyncClient(self.settings.base_url.rstrip("/"), config=config)
        client.access_token = self.keys["MATRIX_ACCESS_TOKEN"]
        try:
            me = _checked(await client.whoami())
            client.user_id = me.user_id
            await matrix_keys.load(client, me.device_id, self.inbox.folder)
            since = await self.inbox.cursor()
            wait = 0
            while True:
                since, events = await self._sync(since, wait)
                for _ in range(_KEY_TRIES):
                    if not any(self._lacks_key(room, event) for room, event in events):
                        break
                    since, later = await self._sync(since, _KEY_WAIT_MS)
                    events += later
                for room, event in events:
                    await self._event(room, self._decrypted(room, event))
                await self.inbox.save_cursor(since)
                if not wait:
                    self.inbox.connected()
                wait = 25_000
        finally:
            await client.close()

    async def _sync(self, since: str | None, wait: int) -> tuple[str, list[tuple[str, Any]]]:
        """The next cursor, and the new events with their rooms. There are none from before the very first start."""
        batch = _checked(await self._client.sync(timeout=wait, since=since, full_state=not wait))
        await matrix_keys.exchange(self._client)
        for room in batch.rooms.invite:
            await self._consider(room)
        events = []
        for room, joined in batch.rooms.join.items() if since else ():
            events += [
                (room, each) for each in (*await self._gap(room, joined.timeline, since), *joined.timeline.events)
            ]
        return batch.next_batch, events

    def _lacks_key(self, room: str, event: Any) -> bool:
        if not self._client.olm or not isinstance(event, nio.MegolmEvent) or event.sender == self._client.user_id:
            return False
        return self._decrypted(room, event).get("type") == "m.room.encrypted"

    async def _consider(self, room: str) -> None:
        inviter = getattr(self._client.invited_rooms.get(room), "inviter", None)
        if await self.inbox.may_invite(inviter or "", room):
            await self._client.join(room)

    async def _gap(self, room: str, timeline: Any, since: str | None) -> list[Any]:
        """A sync holds only a room's last few events."""
        if not timeline.limited:
            return []
        missed = await self._client.room_messages(room, timeline.prev_batch, since, limit=1000)
        if isinstance(missed, nio.ErrorResponse):
            return []
        return list(reversed(missed.chunk))

    async def _members(self, room: str) -> dict[str, str]:
        """Their names, by their ids."""
        members = _checked(await self._client.joined_members(room)).members
        return {each.user_id: each.display_name or "" for each in members}

    async def _event(self, room: str, event: Event) -> None:
        own = self._client.user_id
        content = matrix_events.content_of(event)
        incoming = matrix_events.read(room, event)
        if not incoming or incoming.account == own or content.get("msgtype") == "m.notice":  # a notice is a bot's
            return
        try:
            members = await self._members(room)
        except RefusedError:  # no longer in the room
            return
        names = "|".join(map(re.escape, filter(None, (own, members.get(own)))))
        incoming.name = members.get(incoming.account, "")
        incoming.text = re.sub(rf"^(?:{names}):\s*", "", incoming.text)
        incoming.group = None if set(members) == {own, incoming.account} else room
        incoming.addressed = (
            own in f"{content.get('body')} {matrix_events.table(content, 'm.mentions').get('user_ids')}"
        )
        incoming.edits = matrix_events.relation(event, "m.replace")
        if incoming.edits:  # only the first version says which thread it is in
            event = await self._fetch(room, incoming.edits) or event
        incoming.thread_id = matrix_events.relation(event, "m.thread")
        if incoming.thread_id:
            incoming.chat = f"{room}/{incoming.thread_id}"
        if earlier := matrix_events.replied_to(event):
            incoming.reply_to = Quote(id=earlier)
        await self.inbox.receive(incoming)

    async def _fetch(self, room: str, event_id: str) -> Event | None:
        found = await self._client.room_get_event(room, event_id)
        return None if isinstance(found, nio.ErrorResponse) else self._decrypted(room, found.event)

    def _decrypted(self, room: str, event: Any) -> Event:
        if isinstance(event, nio.MegolmEvent) and self._client.olm:
            with suppress(nio.EncryptionError):
                event = self._client.olm.decrypt_megolm_event(event, room)
        return dict(event.source)

    def _quote(self, room: str, event: Event | None, members: dict[str, str]) -> Quote | None:
        if not event or not (said := matrix_events.read(room, event)):
            return None
        quoted = said.as_quote(members.get(said.account) or said.account)
        quoted.by_agent = said.account == self._client.user_id
        return quoted

    async def look_up(self, message: Incoming, message_id: str) -> Quote | None:
        room = _room(message.chat)
        return self._quote(room, await self._fetch(room, message_id), await self._members(room))

    async def thread(self, message: Incoming) -> list[Quote]:
        room = _room(message.chat)
        latest = []
        async for event in self._client.room_get_event_relations(
            room, message.thread_id, nio.api.RelationshipType.thread
        ):
            latest.append(self._decrypted(room, event))
            if len(latest) >= THREAD_MESSAGES:
                break
        earlier = takewhile(lambda event: event["event_id"] != (message.edits or message.id), reversed(latest))
        members = await self._members(room)
        quotes = [self._quote(room, event, members) for event in (await self._fetch(room, message.thread_id), *earlier)]
        return [each for each in quotes if each]

    def _is_encrypted(self, room: str) -> bool:
        if not self._client.olm:
            return False
        if room not in self._client.rooms:
            raise RefusedError(f"The agent is not in the room {room}.")
        return bool(self._client.rooms[room].encrypted)

    async def _post(self, message: Outgoing, content: dict[str, Any]) -> str:
        """Keys go to every device of a room's members. Nobody is there to verify one."""
        room, _, thread = message.chat.partition("/$")
        if thread:
            content = {"m.relates_to": {"rel_type": "m.thread", "event_id": f"${thread}"}} | content
        if self._is_encrypted(room) and self._client.should_query_keys:
            await self._client.keys_query()
        response = await self._client.room_send(
            room, "m.room.message", content, message.key, ignore_unverified_devices=True
        )
        return str(_checked(response).event_id)

    async def send(self, message: Outgoing) -> str:
        return await self._post(message, _content(message.text, message.quiet))

    async def edit(self, message: Outgoing, message_id: str) -> None:
        content = _content(message.text, message.quiet)
        relation = {"rel_type": "m.replace", "event_id": message_id}
        await self._post(message, content | {"m.new_content": content, "m.relates_to": relation})

    async def delete(self, message: Outgoing, message_id: str) -> None:
        _checked(await self._client.room_redact(_room(message.chat), message_id, tx_id=message.key))

    async def typing(self, message: Outgoing) -> None:
        await self._client.room_typing(_room(message.chat), timeout=6000)

    async def send_file(self, message: Outgoing, file: File) -> None:
        await self._post(
            message, await self._uploaded(message, file) | {"msgtype": "m.image" if file.is_image else "m.file"}
        )

    async def send_voice(self, message: Outgoing, file: File) -> None:
        content = await self._uploaded(message, file)
        length = {"duration": round((file.voice_seconds or 0) * 1000)}
        voice = {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}, "org.matrix.msc1767.audio": length}
        await self._post(message, content | voice | {"info": content["info"] | length})

    async def _uploaded(self, message: Outgoing, file: File) -> dict[str, Any]:
        size = len(file.content)
        is_encrypted = self._is_encrypted(_room(message.chat))
        name = None if is_encrypted else file.name
        stored, keys = await self._client.upload(
            io.BytesIO(file.content), file.media_type, name, is_encrypted, filesize=size
        )
        address = {"url": _checked(stored).content_uri}
        place = {"file": keys | address} if is_encrypted else address
        return {"body": file.name, "info": {"mimetype": file.media_type, "size": size}, "m.mentions": {}} | place

    async def download(self, attachment: Attachment) -> bytes:
        if not attachment.reference.startswith("{"):
            return await self._download(attachment.reference)
        file = json.loads(attachment.reference)
        try:
            sealed = await self._download(file["url"])
            return bytes(decrypt_attachment(sealed, file["key"]["k"], file["hashes"]["sha256"], file["iv"]))
        except (nio.EncryptionError, LookupError, TypeError):
            raise RefusedError("That file cannot be decrypted.") from None

    async def _download(self, address: str) -> bytes:
        if not (found := re.fullmatch(r"mxc://(\w[\w.:-]*)/([\w-]+)", address)):
            raise RefusedError("That is not the address of a Matrix file.")
        url = f"{self._client.homeserver}/_matrix/client/v1/media/download/{quote(found[1])}/{found[2]}"
        return await web.fetch(url, headers={"authorization": f"Bearer {self._client.access_token}"})

    def fault(self, error: Exception) -> Exception:
        """The library checks its keys before it sends."""
        return NotSentError(str(error)) if isinstance(error, nio.LocalProtocolError) else error

"""People on a real Synapse. The user has a device with keys, and with `encrypts` makes encrypted rooms."""

import io
import uuid

import nio
from nio.crypto import decrypt_attachment
from nio.store import SqliteMemoryStore

from tests.gateway.platforms.base import LINK, PLACE, Real, Shown, call, eventually

ENCRYPTION = {"type": "m.room.encryption", "state_key": "", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}


class Matrix(Real):
    has = frozenset(
        {
            "reply",
            "thread",
            "private thread",
            "location",
            "edit",
            "odd",
            "link",
            "voice",
            "voice note",
            "history",
            "quiet",
        }
    )
    encrypts = False

    async def open(self):
        self._logins, self._rooms, self._event_ids, self._app = {}, {}, {}, None
        self.bot, self.user, self.stranger = [await self._register() for _ in range(3)]
        self.keys = {"MATRIX_ACCESS_TOKEN": self._logins[self.bot]["access_token"]}
        self.table = {"base_url": f"http://127.0.0.1:{await self.wire(self.server)}"}

    async def call(self, account, method, path, **options):
        url = f"http://127.0.0.1:{self.server}/_matrix/{path}"
        return await call(method, url, self._logins.get(account, {}).get("access_token"), **options)

    async def _register(self):
        wanted = {"username": f"u{uuid.uuid4().hex[:8]}", "password": "test", "auth": {"type": "m.login.dummy"}}
        made = await self.call(None, "POST", "client/v3/register", json=wanted)
        self._logins[made["user_id"]] = made
        return made["user_id"]

    async def _synced_app(self):
        """The user's own client."""
        if not self._app:
            config = nio.AsyncClientConfig(store=SqliteMemoryStore)
            self._app = nio.AsyncClient(f"http://127.0.0.1:{self.server}", config=config)
            self._app.restore_login(
                *(self._logins[self.user][name] for name in ("user_id", "device_id", "access_token"))
            )
            await self._app.keys_upload()
        await self._app.sync(full_state=True)
        if self._app.should_query_keys:
            await self._app.keys_query()
        return self._app

    async def _room(self, said):
        if (name := "group" if said.group else said.account) not in self._rooms:
            wanted = {
                "invite": [self.bot, *[self.stranger] * said.group],
                "initial_state": [ENCRYPTION] * self.encrypts,
            }
            maker = self.user if said.group else said.account
            self._rooms[name] = room = (await self.call(maker, "POST", "client/v3/createRoom", json=wanted))["room_id"]
            if said.group:
                await self.call(self.stranger, "POST", f"client/v3/rooms/{room}/join", json={})

            async def joined():
                return room in (await self.call(self.bot, "GET", "client/v3/joined_rooms"))["joined_rooms"]

            await eventually(joined)
        return self._rooms[name]

    def _id(self, message):
        return message.id if isinstance(message, Shown) else self._event_ids[message.id]

    async def _content(self, said):
        content = {"msgtype": "m.text", "body": said.text, "m.mentions": {"user_ids": [self.bot] * said.mention}}
        if said.link:
            content |= {"format": "org.matrix.custom.html", "formatted_body": f'<a href="{LINK}">{said.text}</a>'}
        if said.file:
            name, kind, data = said.file
            content |= {"msgtype": "m.image" if kind.startswith("image") else "m.file", "filename": name}
            content |= {"body": said.text or name} | await self._upload(said.account, data)
        if said.voice:
            content |= {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}}
        if said.location:
            content |= {"msgtype": "m.location", "body": "Location", "geo_uri": f"geo:{PLACE[0]},{PLACE[1]};u=10"}
        if said.reply_to:
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": self._id(said.reply_to)}}
        if said.thread:
            root = {"event_id": self._id(said.thread)}
            content["m.relates_to"] = root | {"rel_type": "m.thread", "is_falling_back": True, "m.in_reply_to": root}
        if said.edits:
            relation = {"rel_type": "m.replace", "event_id": self._id(said.edits)}
            content = {
                "msgtype": "m.text",
                "body": f"* {said.text}",
                "m.new_content": content,
                "m.relates_to": relation,
            }
        return content

    async def _upload(self, account, data):
        if not self.encrypts:
            return {"url": (await self.call(account, "POST", "media/v3/upload", data=data))["content_uri"]}
        stored, keys = await (await self._synced_app()).upload(io.BytesIO(data), encrypt=True, filesize=len(data))
        return {"file": keys | {"url": stored.content_uri}}

    async def push(self, said):
        room = await self._room(said)
        kind = "org.matrix.msc3381.poll.start" if said.odd else "m.room.message"
        content = await self._content(said)
        if self.encrypts:
            app = await self._synced_app()
            sent = vars(await app.room_send(room, kind, content, str(said.id), ignore_unverified_devices=True))
        else:
            sent = await self.call(said.account, "PUT", f"client/v3/rooms/{room}/send/{kind}/{said.id}", json=content)
        self._event_ids[said.id] = sent["event_id"]

    async def events(self, room):
        """As the server has them."""
        return (await self.call(self.bot, "GET", f"client/v3/rooms/{room}/messages?dir=f&limit=500"))["chunk"]

    async def refresh(self):
        shown, files, voice_notes = {}, [], []
        for to, room in self._rooms.items():
            events = await self.events(room)
            app = self.encrypts and await self._synced_app()  # the keys were sent before the events
            for event in events:
                if event["sender"] != self.bot or event["type"] not in ("m.room.message", "m.room.encrypted"):
                    continue
                if not event["content"]:
                    shown[event["event_id"]] = Shown(to, "", deleted=True)
                    continue
                assert (event["type"] == "m.room.encrypted") == self.encrypts
                content = (app.decrypt_event(nio.Event.parse_event(event)).source if app else event)["content"]
                assert content["m.mentions"] == {}
                relation = content.get("m.relates_to", {})
                if "url" in content or "file" in content:
                    (voice_notes if "org.matrix.msc3245.voice" in content else files).append(
                        await self._download(content)
                    )
                elif "m.new_content" in content:
                    draft = shown[relation["event_id"]]
                    draft.text, draft.edits = content["m.new_content"]["body"], draft.edits + 1
                else:
                    how = {"id": event["event_id"], "thread": relation.get("event_id")}
                    shown[event["event_id"]] = Shown(to, content["body"], quiet=content["msgtype"] == "m.notice", **how)
        self.shown, self.files, self.voice_notes = list(shown.values()), files, voice_notes

    async def _download(self, content):
        assert ("file" in content) == self.encrypts
        file = content.get("file", content)
        data = await self.call(self.bot, "GET", f"client/v1/media/download/{file['url'][6:]}")
        return (
            decrypt_attachment(data, file["key"]["k"], file["hashes"]["sha256"], file["iv"]) if self.encrypts else data
        )

    async def close(self):
        await super().close()
        if self._app:
            await self._app.close()

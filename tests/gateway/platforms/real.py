"""People on the real servers, behind the same face as the stand-ins."""

import asyncio
import email
import email.policy
import imaplib
import uuid
from email.message import EmailMessage

import aiohttp
from aiosmtpd.smtp import SMTP, AuthResult

from tests.gateway.platforms.base import Platform, Shown, eventually


class Real(Platform):
    throttles = False

    def __init__(self, server):
        super().__init__()
        self.server = server


async def call(method, url, token="", **options):
    async with aiohttp.request(
        method, url, headers={"authorization": f"Bearer {token}"} if token else {}, **options
    ) as response:
        assert response.ok, await response.text()
        return await (response.json() if response.content_type == "application/json" else response.read())


class Matrix(Real):
    async def open(self):
        self._tokens, self._rooms = {}, {}
        self.bot, self.user, self.stranger = [await self._register() for _ in range(3)]
        self.keys = {"MATRIX_ACCESS_TOKEN": self._tokens[self.bot]}
        self.table = {"base_url": f"http://127.0.0.1:{await self.wire(self.server)}"}

    async def _call(self, account, method, path, **options):
        url = f"http://127.0.0.1:{self.server}/_matrix/{path}"
        return await call(method, url, self._tokens.get(account), **options)

    async def _register(self):
        wanted = {"username": f"u{uuid.uuid4().hex[:8]}", "password": "test", "auth": {"type": "m.login.dummy"}}
        made = await self._call(None, "POST", "client/v3/register", json=wanted)
        self._tokens[made["user_id"]] = made["access_token"]
        return made["user_id"]

    async def _room(self, said):
        if (name := "group" if said.group else said.account) not in self._rooms:
            guests = [self.bot, *[self.stranger] * said.group]
            room = (await self._call(said.account, "POST", "client/v3/createRoom", json={"invite": guests}))["room_id"]
            self._rooms[name] = room
            if said.group:
                await self._call(self.stranger, "POST", f"client/v3/rooms/{room}/join", json={})

            async def joined():
                return room in (await self._call(self.bot, "GET", "client/v3/joined_rooms"))["joined_rooms"]

            await eventually(joined)
        return self._rooms[name]

    async def push(self, said):
        content = {"msgtype": "m.text", "body": said.text, "m.mentions": {"user_ids": [self.bot] * said.mention}}
        if said.file:
            stored = await self._call(said.account, "POST", "media/v3/upload", data=said.file[2])
            content |= {"msgtype": "m.image", "filename": said.file[0], "url": stored["content_uri"]}
        path = f"client/v3/rooms/{await self._room(said)}/send/m.room.message/{said.id}"
        await self._call(said.account, "PUT", path, json=content)

    async def refresh(self):
        shown, files = {}, []
        for to, room in self._rooms.items():
            for event in (await self._call(self.bot, "GET", f"client/v3/rooms/{room}/messages?dir=f&limit=200"))[
                "chunk"
            ]:
                content = event["content"]
                if event["sender"] != self.bot or event["type"] != "m.room.message":
                    continue
                assert content["m.mentions"] == {}
                if "url" in content:
                    files.append(await self._call(self.bot, "GET", f"client/v1/media/download/{content['url'][6:]}"))
                elif "m.new_content" in content:
                    draft = shown[content["m.relates_to"]["event_id"]]
                    draft.text, draft.edits = content["m.new_content"]["body"], draft.edits + 1
                else:
                    shown[event["event_id"]] = Shown(to, content["body"])
        self.shown, self.files = list(shown.values()), files


class Email(Real):
    user, stranger, groups = "me@example.com", "other@example.com", False

    async def open(self):
        def session():
            return SMTP(
                self, hostname="localhost", authenticator=self._check, auth_required=True, auth_require_tls=False
            )

        self.address, self.letters = f"agent{uuid.uuid4().hex[:8]}@example.org", []
        self._smtp = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0)
        self.keys = {"EMAIL_PASSWORD": "mail-password"}
        self.table = {"address": self.address, "authserv_id": "mx.example.org", "pairing": True}
        for kind, port in (("imap", self.server), ("smtp", self._smtp.sockets[0].getsockname()[1])):
            self.table |= {
                f"{kind}_host": "127.0.0.1",
                f"{kind}_port": await self.wire(port),
                f"{kind}_security": "none",
            }

    def _check(self, server, session, envelope, mechanism, login):
        return AuthResult(success=(login.login.decode(), login.password) == (self.address, b"mail-password"))

    async def handle_DATA(self, server, session, envelope):
        self.letters.append(letter := email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.files += [part.get_payload(decode=True) for part in letter.iter_attachments()]
        if text := letter.get_body().get_content().replace("\r\n", "\n").strip():
            self.shown.append(Shown(envelope.rcpt_tos[0], text))
        return "250 OK"

    async def push(self, said, **headers):
        letter, proof = EmailMessage(), "mx.example.org; dmarc=pass header.from=example.com"
        usual = {"Authentication-Results": proof, "From": said.account, "To": self.address}
        for name, value in (usual | {"Message-ID": f"<{said.id}@example.com>"} | headers).items():
            letter[name] = value
        letter.set_content(said.text)
        if said.file:
            letter.add_attachment(said.file[2], *said.file[1].split("/"), filename=said.file[0])
        with imaplib.IMAP4("127.0.0.1", self.server) as imap:
            imap.login(self.address, "mail-password")
            imap.append("INBOX", None, None, letter.as_bytes())

    async def close(self):
        await super().close()
        self._smtp.close()


class HomeAssistant(Real):
    groups = takes_files = gives_files = False

    async def open(self):
        port, users = self.server
        self.user, self.stranger = users["user"]["id"], users["stranger"]["id"]
        self._url, self._tokens = f"http://127.0.0.1:{port}/api", {each["id"]: each["token"] for each in users.values()}
        self.keys = {"HASS_TOKEN": users["bot"]["token"]}
        self.table = {"base_url": f"http://127.0.0.1:{await self.wire(port)}"}
        self._http = aiohttp.ClientSession()
        link = await self._http.ws_connect(f"{self._url}/websocket")
        await link.receive()
        await link.send_json({"type": "auth", "access_token": users["user"]["token"]})
        await link.receive()
        await link.send_json({"id": 1, "type": "subscribe_events", "event_type": "perdure_reply"})
        assert (await link.receive_json())["success"]
        self._reading = asyncio.create_task(self._read(link))

    async def _read(self, link):
        async for frame in link:
            data = frame.json()["event"]["data"]
            self.shown.append(Shown(data["chat"], data["text"]))

    async def push(self, said):
        event = {"text": said.text, "id": said.id}
        await call("POST", f"{self._url}/events/perdure_message", self._tokens[said.account], json=event)

    async def close(self):
        await super().close()
        self._reading.cancel()
        await self._http.close()

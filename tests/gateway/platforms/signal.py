"""Signal, after src/api/api.go of bbernhard/signal-cli-rest-api, at 0.100 and at a08db23.

Envelopes follow the package org.asamk.signal.json of AsamK/signal-cli, at c26e063.
"""

import base64
import json

from aiohttp import web

from tests.gateway.platforms.base import CARD, Shown, StandIn, reply, units

UUIDS = {f"+1555000{n}": f"0a1b2c3d-0000-4000-8000-00000000000{n}" for n in range(3)}


class Signal(StandIn):
    user, stranger, own = "+15550001", "+15550002", "+15550000"
    up_to_0_100 = False
    error = None  # while it is set, every send fails with these words
    failures = 0
    contact_listings = 0
    has = frozenset({"reply", "contact", "edit", "odd", "names", "voice"})

    async def open(self):
        await super().open()
        self.keys, self.table = {}, {"base_url": self.url, "number": self.own}
        # The numbers that their owners hide, those that a search does not find either, and those that it has found.
        self.hidden, self.unlisted, self.looked_up = set(), set(), set()

    async def greet(self, request, link):
        assert request.path == f"/v1/receive/{self.own}"
        self.socket = link

    async def push(self, said):
        text = "\ufffc " * said.mention + said.text + " \ufffc" * said.names
        named = [(self.own, 0)] * said.mention + [(self.stranger, units(text) - 1)] * said.names
        mentions = [{"number": number, "uuid": UUIDS[number], "start": at, "length": 1} for number, at in named]
        data = {"timestamp": said.id, "message": text or None, "mentions": mentions}
        if said.group:
            data["groupInfo"] = {"groupId": "Zw=="}
        if said.file:
            self.blob(said)
            name = None if said.voice else said.file[0]
            data["attachments"] = [{"id": str(said.id), "filename": name, "contentType": said.file[1]}]
        if earlier := said.reply_to:
            author = self.own if isinstance(earlier, Shown) else earlier.account
            data["quote"] = {
                "id": earlier.id,
                "authorNumber": author,
                "authorUuid": UUIDS[author],
                "text": earlier.text,
            }
        if said.contact:
            data["contacts"] = [{"name": {"given": CARD[0], "family": None}, "phone": [{"value": CARD[1]}]}]
        if said.odd:
            data["sticker"] = {"packId": "ab", "stickerId": 1}
        content = {"dataMessage": data}
        if said.edits:
            content = {"editMessage": {"targetSentTimestamp": said.edits.id, "dataMessage": data}}
        number = None if said.account in self.hidden else said.account
        source = {"sourceNumber": number, "sourceUuid": UUIDS[said.account], "timestamp": said.id}
        await self.emit({"envelope": source | content, "account": self.own})

    async def answer(self, request, body):
        if request.path == f"/v1/search/{self.own}":
            self.looked_up |= set(request.query.getall("numbers")) - self.unlisted
            return [{"number": number, "registered": True} for number in request.query.getall("numbers")]
        if request.path == f"/v1/contacts/{self.own}":
            assert request.query["all_recipients"] == "true"
            self.contact_listings += 1
            return [
                {
                    "number": number * (number in self.looked_up),
                    "uuid": uuid,
                    "profile": {"given_name": f"user{number[-1]}"},
                }
                for number, uuid in UUIDS.items()
            ]
        if request.path == f"/v1/identities/{self.own}":
            return []
        if request.path.startswith("/v1/attachments/"):
            return web.Response(body=self.blobs[request.path.rpartition("/")[2]])
        if request.path == f"/v1/typing-indicator/{self.own}":
            return web.Response(status=204)
        if self.throttled():
            return reply({"error": "rate limit"}, 429, retry_after="1")
        if self.error:
            self.failures += 1
            return reply({"error": self.error}, 400)
        body = json.loads(await request.read())
        assert request.path == "/v2/send" and body["number"] == self.own and len(body["message"].encode()) <= 2048
        self.files += [base64.b64decode(each.rpartition(",")[2]) for each in body.get("base64_attachments", [])]
        if body["message"]:
            [to] = body["recipients"]
            self.show(
                {"group.Wnc9PQ==": "group", **{uuid: number for number, uuid in UUIDS.items()}}.get(to, to),
                body["message"],
            )
        sent = {"timestamp": str(len(self.shown))}
        return reply(sent if self.up_to_0_100 else [sent], 201)

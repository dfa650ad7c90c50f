"""Twilio, after the twilio package 9.14, which is generated from its OpenAPI description, and its RequestValidator."""

import base64
import hmac
from datetime import datetime

from tests.gateway.platforms.base import Webhook, reply, units


class Sms(Webhook):
    user, stranger, groups, takes_files = "+15550001", "+15550002", False, False
    has = frozenset({"voice", "history"})

    async def open(self):
        await super().open()
        self.keys = {"TWILIO_AUTH_TOKEN": self.secret}
        self.table = {"base_url": self.url, "account_sid": "AC1", "number": "+15550000", "port": self.hook_port}
        self.table |= {"public_url": "https://agent.example/sms", "pairing": True}

    async def post(self, said, key):
        form = {"MessageSid": f"SM{said.id}", "From": said.account, "Body": said.text, "NumMedia": "0"}
        if said.file:
            form |= {
                "NumMedia": "1",
                "MediaUrl0": self.blob(said),
                "MediaContentType0": "audio/amr" if said.voice else said.file[1],
            }
        signed = self.table["public_url"] + "".join(name + value for name, value in sorted(form.items()))
        signature = base64.b64encode(hmac.digest(key.encode(), signed.encode(), "sha1")).decode()
        return (await self.hook("/sms", data=form, headers={"X-Twilio-Signature": signature}))[0]

    async def answer(self, request, body):
        assert base64.b64decode(request.headers["authorization"].split()[1]).decode() == f"AC1:{self.secret}"
        if request.method == "GET":
            assert (request.path, request.query["To"]) == ("/2010-04-01/Accounts/AC1/Messages.json", "+15550000")
            since = datetime.fromisoformat(request.query["DateSent>"]).timestamp()
            later = [said for said in reversed(self.said) if said.at >= since]
            listed = [
                {"sid": f"SM{said.id}", "from": said.account, "body": said.text, "num_media": "0"} for said in later
            ]
            return {"messages": listed, "next_page_uri": None}
        assert request.path == "/2010-04-01/Accounts/AC1/Messages.json" and body["From"] == "+15550000"
        if self.throttled():
            return reply({"code": 20429, "message": "Too Many Requests"}, 429)
        assert 0 < units(body["Body"]) <= 1600
        return reply({"sid": f"SM{self.show(body['To'], body['Body'])}"}, 201)

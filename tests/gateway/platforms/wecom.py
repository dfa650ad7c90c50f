"""WeCom, after src/types of WecomTeam/aibot-node-sdk at 80615b9."""

import ssl

import trustme

from tests.gateway.platforms.base import StandIn


class WeCom(StandIn):
    """Its library insists on TLS. `trust` is the context under which it accepts this server."""

    takes_files = gives_files = throttles = False
    has = frozenset({"reply", "odd"})

    async def open(self):
        authority, self.tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        self.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(self.trust)
        await super().open()
        self.keys = {"WECOM_SECRET": "wecom-secret"}
        self.table = {"base_url": self.url.replace("http", "wss"), "bot_id": "bot"}

    async def greet(self, request, link):
        pass

    async def hear(self, link, frame):
        body = frame.get("body")
        if frame["cmd"] == "aibot_subscribe":
            assert (body["bot_id"], body["secret"]) == ("bot", "wecom-secret")
        elif frame["cmd"] == "aibot_send_msg":
            assert self.socket is link and len(body["markdown"]["content"].encode()) <= 4096
            self.show(body["chatid"], body["markdown"]["content"])
        await link.send_json({"headers": frame["headers"], "errcode": 0, "errmsg": "ok"})
        self.socket = link

    async def push(self, said):
        if said.mention or not said.group:
            body = {"msgid": str(said.id), "from": {"userid": said.account}, "chatid": "group", "msgtype": "text"}
            body |= {
                "chattype": "group" if said.group else "single",
                "text": {"content": "@Bot " * said.mention + said.text},
            }
            if said.reply_to:
                body["quote"] = {"msgtype": "text", "text": {"content": said.reply_to.text}}
            if said.voice:
                body |= {"msgtype": "voice", "voice": body.pop("text")}
            if said.odd:
                body["msgtype"] = "link"
                del body["text"]
            await self.emit({"cmd": "aibot_msg_callback", "headers": {"req_id": str(said.id)}, "body": body})

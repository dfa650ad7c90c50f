"""People on a real Home Assistant."""

import asyncio

import aiohttp

from tests.gateway.platforms.base import Real, Shown, call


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

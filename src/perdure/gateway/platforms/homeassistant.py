"""Home Assistant: perdure_message events in; notifications and perdure_reply events out. A chat is a user's id."""

from typing import Any

import aiohttp

from perdure.core.errors import SettingsError
from perdure.core.settings.gateway import HomeAssistant
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, Outgoing
from perdure.schemas.gateway import Incoming

AUTOMATION = "automation"  # the account of an event that no user caused


class HomeAssistantAdapter(Adapter[HomeAssistant]):
    limit = 4000
    dialect = markup.MARKDOWN

    async def listen(self) -> None:
        self._base = f"{self.settings.base_url.rstrip('/')}/api"
        async with aiohttp.ClientSession() as http, http.ws_connect(f"{self._base}/websocket", heartbeat=30) as socket:
            async for frame in socket:
                data = frame.json()
                if data["type"] == "auth_required":
                    await socket.send_json({"type": "auth", "access_token": self.keys["HASS_TOKEN"]})
                elif data["type"] == "auth_ok":
                    await socket.send_json({"id": 1, "type": "subscribe_events", "event_type": "perdure_message"})
                elif data["type"] == "event":
                    await self._event(data["event"])
                elif data.get("success"):
                    self.inbox.connected()
                else:
                    raise SettingsError("Home Assistant refused HASS_TOKEN. It must be an administrator's token.")

    async def _event(self, event: dict[str, Any]) -> None:
        account = event["context"].get("user_id") or AUTOMATION
        data = event["data"]
        # One run of an automation gives all its events the same context.
        name = str(data.get("id") or f"{event['context']['id']} {event['time_fired']}")[:200]
        await self.inbox.receive(Incoming(chat=account, id=name, account=account, text=str(data.get("text", ""))))

    async def send(self, message: Outgoing) -> None:
        headers = {"authorization": f"Bearer {self.keys['HASS_TOKEN']}"}
        note = {"title": "Perdure", "message": message.text}
        if self.settings.notify == "persistent_notification":
            note["notification_id"] = message.key
            await web.submit(
                "POST", f"{self._base}/services/persistent_notification/create", json=note, headers=headers
            )
        elif service := self.settings.notify.removeprefix("notify."):
            await web.submit("POST", f"{self._base}/services/notify/{service}", json=note, headers=headers)
        reply = {"chat": message.chat, "text": message.text, "id": message.key}
        await web.submit("POST", f"{self._base}/events/perdure_reply", json=reply, headers=headers)

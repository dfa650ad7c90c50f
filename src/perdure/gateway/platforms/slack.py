"""Slack: Socket Mode and the Web API. A chat is a user's id, CHANNEL or CHANNEL/THREAD."""

from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from perdure.core.settings.gateway import Slack
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, RefusedError, http_fault
from perdure.schemas.gateway import Attachment, Incoming

_NOT_TAKEN = ("invalid_auth", "token_revoked", "token_expired", "service_unavailable")
_OUTCOME_UNKNOWN = ("internal_error", "fatal_error")


class SlackAdapter(Adapter[Slack]):
    limit = 3000
    dialect = markup.SLACK
    pace = 1
    edits = True  # a section block's limit

    async def listen(self) -> None:
        self._api = AsyncWebClient(self.keys["SLACK_BOT_TOKEN"], self.settings.base_url, retry_handlers=[])
        self._user = (await self._api.auth_test())["user_id"]
        url = (await self._api.apps_connections_open(app_token=self.keys["SLACK_APP_TOKEN"]))["url"]
        async with aiohttp.ClientSession() as http, http.ws_connect(url, heartbeat=30) as socket:
            async for frame in socket:
                envelope = frame.json()
                if envelope["type"] == "hello":
                    self.inbox.connected()
                elif envelope["type"] == "disconnect":
                    return
                elif envelope["type"] == "events_api":
                    await self._message(envelope["payload"]["event"])
                elif envelope["type"] == "interactive":
                    await self._press(envelope["payload"])
                if "envelope_id" in envelope:
                    await socket.send_json({"envelope_id": envelope["envelope_id"]})

    async def _message(self, event: dict[str, Any]) -> None:
        written = event["type"] in ("message", "app_mention") and event.get("subtype") in (None, "file_share")
        if not written or event.get("bot_id") or event.get("user") in (None, self._user):
            return
        private = event.get("channel_type") == "im"
        mention = f"<@{self._user}>"
        text = event.get("text", "")
        await self.inbox.receive(
            Incoming(
                chat=event["user"] if private else f"{event['channel']}/{event.get('thread_ts', event['ts'])}",
                id=event["ts"],
                account=event["user"],
                text=text.replace(mention, "").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
                group=None if private else event["channel"],
                addressed=mention in text,
                attachments=[
                    Attachment(reference=each["url_private"], name=each["name"], media_type=each.get("mimetype", ""))
                    for each in event.get("files", [])
                    # An external file's address is not Slack's, and must not be sent the token.
                    if "url_private" in each and not each.get("is_external")
                ],
            )
        )

    async def _press(self, payload: dict[str, Any]) -> None:
        if payload["type"] == "block_actions" and payload.get("channel", {}).get("id", "").startswith("D"):
            action = payload["actions"][0]
            user = payload["user"]["id"]
            await self.inbox.receive(Incoming(chat=user, id=action["action_ts"], account=user, text=action["value"]))

    async def send(self, message: Outgoing) -> str:
        channel, _, thread = message.chat.partition("/")
        sent = await self._api.chat_postMessage(
            channel=channel, thread_ts=thread or None, unfurl_links=False, unfurl_media=False, **_content(message)
        )
        return f"{sent['channel']}/{sent['ts']}"

    async def edit(self, message: Outgoing, message_id: str) -> None:
        channel, _, stamp = message_id.partition("/")
        await self._api.chat_update(channel=channel, ts=stamp, **_content(message))

    async def send_file(self, message: Outgoing, file: File) -> None:
        channel, _, thread = message.chat.partition("/")
        if channel.startswith(("U", "W")):
            channel = (await self._api.conversations_open(users=channel))["channel"]["id"]
        await self._api.files_upload_v2(
            channel=channel, thread_ts=thread or None, filename=file.name, file=file.content
        )

    async def download(self, attachment: Attachment) -> bytes:
        return await web.fetch(attachment.reference, headers={"authorization": f"Bearer {self._api.token}"})

    def fault(self, error: Exception) -> Exception:
        if not isinstance(error, SlackApiError) or not hasattr(response := error.response, "status_code"):
            return error
        if response.status_code != 200:
            return http_fault(response.status_code, response.data, response.headers)
        if response["error"] in _NOT_TAKEN:
            return NotSentError(response["error"])
        if response["error"] in _OUTCOME_UNKNOWN:
            return error
        return RefusedError(response["error"])


def _content(message: Outgoing) -> dict[str, Any]:
    # Unless it is verbatim, Slack turns @channel in a block into a mention.
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "mrkdwn", "text": message.text, "verbatim": True}}
    ]
    if buttons := [
        {"type": "button", "action_id": label, "text": {"type": "plain_text", "text": label}, "value": text}
        for label, text in message.buttons.items()
    ]:
        blocks.append({"type": "actions", "elements": buttons})
    return {"text": message.text, "blocks": blocks}

"""Slack: Socket Mode and the Web API. A chat is USER, USER/THREAD, CHANNEL or CHANNEL/THREAD."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from perdure.core.settings.gateway import Slack
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, RefusedError, http_fault
from perdure.gateway.history import MOST_MESSAGES, History
from perdure.schemas.gateway import Attachment, Incoming, Quote

_NOT_TAKEN = ("invalid_auth", "token_revoked", "token_expired", "service_unavailable")
_OUTCOME_UNKNOWN = ("internal_error", "fatal_error")
_WRITTEN = (None, "file_share", "thread_broadcast", "me_message")
_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_MOST_NAMES = 20  # that are looked up for one message
Event = dict[str, Any]


class SlackAdapter(Adapter[Slack]):
    limit = 3000  # of a section block
    dialect = markup.SLACK
    pace = 1
    edits = True

    async def listen(self) -> None:
        self._api = AsyncWebClient(self.keys["SLACK_BOT_TOKEN"], self.settings.base_url, retry_handlers=[])
        self._user = (await self._api.auth_test())["user_id"]
        self._names: dict[str, str] = {}
        history = History(self.inbox, self.fault)
        url = (await self._api.apps_connections_open(app_token=self.keys["SLACK_APP_TOKEN"]))["url"]
        async with aiohttp.ClientSession() as http, http.ws_connect(url, heartbeat=30) as socket:
            async for frame in socket:
                envelope = frame.json()
                if envelope["type"] == "hello":
                    await history.catch_up(self._read_since)
                    self.inbox.connected()
                elif envelope["type"] == "disconnect":
                    return
                elif envelope["type"] == "events_api":
                    await self._event(envelope["payload"]["event"])
                    await history.advance()
                elif envelope["type"] == "interactive":
                    await self._press(envelope["payload"])
                elif envelope["type"] == "slash_commands":
                    await self._command(envelope["payload"])
                if "envelope_id" in envelope:
                    await socket.send_json({"envelope_id": envelope["envelope_id"]})

    async def _read_since(self, chat: str, since: datetime) -> None:
        channel, thread = await self._channel_and_thread(chat)
        window: Event = {"channel": channel, "oldest": f"{since.timestamp():.6f}", "limit": MOST_MESSAGES}
        if thread:
            found = (await self._api.conversations_replies(ts=thread, **window))["messages"]
        else:
            found = (await self._api.conversations_history(**window))["messages"]
        for message in sorted(found, key=lambda each: float(each["ts"])):
            if float(message["ts"]) > since.timestamp():  # a thread's first message comes in any case
                await self._event(message | {"channel": channel})

    async def _event(self, event: Event) -> None:
        if event["type"] not in ("message", "app_mention"):
            return
        channel = event["channel"]
        message = event["message"] if event.get("subtype") == "message_changed" else event
        is_private = channel.startswith("D")
        is_mentioned = f"<@{self._user}" in message.get("text", "")
        is_a_persons = not message.get("bot_id") and message.get("user") not in (None, self._user)
        if message.get("subtype") not in _WRITTEN or not is_a_persons or not (is_private or is_mentioned):
            return
        root = message.get("thread_ts", message["ts"])
        is_reply = root != message["ts"]
        chat = message["user"] if is_private else channel
        incoming = Incoming(
            chat=f"{chat}/{root}" if is_reply or not is_private else chat,
            id=message["ts"],
            account=message["user"],
            name=await self._name(message["user"]),
            text=await self._plain(message.get("text", "")),
            group=None if is_private else channel,
            addressed=is_mentioned,
            attachments=_attachments(message),
            forwarded=[await self._shared(each) for each in message.get("attachments", []) if _is_shared(each)],
            thread_id=f"{channel}/{root}" if is_reply else "",
        )
        if message.get("files") and not incoming.attachments:
            incoming.unsupported = "a file that is kept outside Slack"
        if message is not event:
            if "edited" not in message:  # Slack has added a preview, or counted a reply
                return
            incoming = incoming.as_edit(message["edited"]["ts"])
        await self.inbox.receive(incoming)

    async def _name(self, user: str) -> str:
        """Without the scope users:read, the id has to do."""
        if user not in self._names:
            self._names[user] = user
            with suppress(SlackApiError):
                found = (await self._api.users_info(user=user))["user"]
                self._names[user] = (
                    found.get("profile", {}).get("display_name") or found.get("real_name") or found["name"]
                )
        return self._names[user]

    async def _plain(self, text: str) -> str:
        """Slack writes links, people and channels in angle brackets, and escapes three characters."""
        names = {self._user: ""}
        for user in list(dict.fromkeys(re.findall(r"<@(\w+)", text)))[:_MOST_NAMES]:
            if user not in names:
                names[user] = f"@{await self._name(user)}"

        def written_out(found: re.Match[str]) -> str:
            target, label = found[1], found[2]
            if target.startswith("@"):
                return names.get(target[1:], target)
            if target.startswith("#"):
                return f"#{label}" if label else target
            if target.startswith("!"):
                return label or f"@{target[1:]}"
            if label and target.endswith(label):  # Slack made the link from what was typed
                return label
            return f"{label} ({target})" if label else target

        return _REFERENCE.sub(written_out, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    async def _shared(self, shared: Event) -> Quote:
        text = await self._plain(shared.get("text") or shared.get("fallback", ""))
        return Quote(author=shared.get("author_name", ""), text=text, attachments=_attachments(shared))

    async def thread(self, message: Incoming) -> list[Quote]:
        channel, _, root = message.thread_id.partition("/")
        own = message.edits or message.id
        found = await self._api.conversations_replies(channel=channel, ts=root, latest=own, limit=MOST_MESSAGES)
        return [await self._quote(each) for each in found["messages"] if float(each["ts"]) < float(own)]

    async def _quote(self, message: Event) -> Quote:
        """Other apps put their reports into `attachments`."""
        parts = [
            message.get("text"),
            *(each.get("text") or each.get("fallback") for each in message.get("attachments", [])),
        ]
        return Quote(
            author=await self._name(message["user"]) if "user" in message else message.get("username", ""),
            by_agent=message.get("user") == self._user,
            text=await self._plain("\n".join(filter(None, parts))),
            attachments=_attachments(message),
        )

    async def _press(self, payload: Event) -> None:
        channel = payload.get("channel", {}).get("id", "")
        if payload["type"] == "block_actions" and channel.startswith("D"):
            action = payload["actions"][0]
            user = payload["user"]["id"]
            press = Incoming(chat=user, id=action["action_ts"], account=user, text=action["value"])
            pressed = payload.get("message", {})
            if (root := pressed.get("thread_ts")) and root != pressed.get("ts"):
                press.chat = f"{user}/{root}"
                press.thread_id = f"{channel}/{root}"
            await self.inbox.receive(press)

    async def _command(self, payload: Event) -> None:
        """`/perdure new` is /new. It can be typed anywhere, and always goes to the private chat."""
        user = payload["user_id"]
        text = f"/{(await self._plain(payload['text'])).strip().lstrip('/') or 'help'}"
        await self.inbox.receive(Incoming(chat=user, id=payload["trigger_id"], account=user, text=text))

    async def _channel_and_thread(self, chat: str) -> tuple[str, str | None]:
        """Only chat.postMessage takes a user's id for a channel."""
        channel, _, thread = chat.partition("/")
        if channel.startswith(("U", "W")):
            channel = (await self._api.conversations_open(users=channel))["channel"]["id"]
        return channel, thread or None

    async def send(self, message: Outgoing) -> str:
        channel, _, thread = message.chat.partition("/")
        sent = await self._api.chat_postMessage(
            channel=channel, thread_ts=thread or None, unfurl_links=False, unfurl_media=False, **_content(message)
        )
        return f"{sent['channel']}/{sent['ts']}"

    async def edit(self, message: Outgoing, message_id: str) -> None:
        channel, _, stamp = message_id.partition("/")
        await self._api.chat_update(channel=channel, ts=stamp, **_content(message))

    async def delete(self, message: Outgoing, message_id: str) -> None:
        channel, _, stamp = message_id.partition("/")
        await self._api.chat_delete(channel=channel, ts=stamp)

    async def send_file(self, message: Outgoing, file: File) -> None:
        channel, thread = await self._channel_and_thread(message.chat)
        await self._api.files_upload_v2(channel=channel, thread_ts=thread, filename=file.name, file=file.content)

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


def _is_shared(attachment: Event) -> bool:
    """A link's preview is an attachment too."""
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _attachments(message: Event) -> list[Attachment]:
    return [
        Attachment(
            reference=each["url_private"],
            name=each.get("name") or "file",
            media_type=each.get("mimetype", ""),
            # A clip that was recorded in Slack often calls itself video/mp4.
            is_voice=each.get("subtype") == "slack_audio" or (each.get("name") or "").startswith("audio_message"),
        )
        for each in message.get("files", [])
        # An external file's address is not Slack's, and must not be sent the token.
        if "url_private" in each and not each.get("is_external")
    ]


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

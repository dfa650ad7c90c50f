"""Discord: its gateway's websocket and its REST API. A chat is a channel's id, which a thread has too."""

import asyncio
import base64
import io
import json
import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route

from perdure.core.settings.gateway import Discord
from perdure.gateway import markup, web
from perdure.gateway.adapter import THREAD_MESSAGES, Adapter, File, Outgoing
from perdure.gateway.faults import RefusedError, http_fault
from perdure.gateway.history import MOST_MESSAGES, History
from perdure.schemas.gateway import Attachment, Incoming, Quote

discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
_WRITTEN = (discord.MessageType.default, discord.MessageType.reply)
_ARGUMENT = {"type": 3, "name": "text", "description": "What follows the command."}
_LEVEL_WAVEFORM = base64.b64encode(bytes([128] * 64)).decode()  # a voice message must have one, which is only drawn
_HIDDEN = "[Discord hides this text from the bot, which lacks the Message Content intent.]"
Event = discord.Message | discord.RawMessageUpdateEvent | discord.Interaction | None  # None: it has connected


class _Client(discord.Client):
    """The library runs each handler as a task of its own, which would lose the order of messages."""

    def __init__(self) -> None:
        # Mentions and private messages come with their text, so no privileged intent is needed.
        intents = discord.Intents(guilds=True, guild_messages=True, dm_messages=True)
        super().__init__(intents=intents, allowed_mentions=discord.AllowedMentions.none(), guild_ready_timeout=0.1)
        self.events: asyncio.Queue[Event] = asyncio.Queue()

    async def on_connect(self) -> None:
        self.events.put_nowait(None)

    async def on_message(self, message: discord.Message) -> None:
        self.events.put_nowait(message)

    async def on_raw_message_edit(self, edit: discord.RawMessageUpdateEvent) -> None:
        self.events.put_nowait(edit)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        self.events.put_nowait(interaction)


class DiscordAdapter(Adapter[Discord]):
    limit = 2000
    dialect = markup.MARKDOWN
    edits = True

    async def listen(self) -> None:
        Route.BASE = self.settings.base_url
        DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(self.settings.gateway_url)
        async with _Client() as self._client:
            # The library resumes a broken connection by itself, and Discord then replays what was missed.
            tasks = [*map(asyncio.create_task, (self._client.start(self.keys["DISCORD_BOT_TOKEN"]), self._receive()))]
            try:
                await next(asyncio.as_completed(tasks))
            finally:
                for task in tasks:
                    task.cancel()

    async def _receive(self) -> None:
        history = History(self.inbox, self.fault)
        while True:
            event = await self._client.events.get()
            if event is None:
                await history.catch_up(self._read_since)
                self.inbox.connected()
            elif isinstance(event, discord.Interaction):
                await self._interaction(event)
            elif isinstance(event, discord.RawMessageUpdateEvent):
                await self._edited(event.message)
            elif incoming := self._incoming(event):
                await self.inbox.receive(incoming)
                await history.advance(event.created_at)

    async def _read_since(self, chat: str, since: datetime) -> None:
        channel = self._client.get_channel(int(chat)) or await self._client.fetch_channel(int(chat))
        if isinstance(channel, discord.abc.Messageable):
            async for message in channel.history(limit=MOST_MESSAGES, after=since):
                if incoming := self._incoming(message):
                    await self.inbox.receive(incoming)

    async def _edited(self, message: discord.Message) -> None:
        if message.edited_at and message.content and (incoming := self._incoming(message)):
            incoming = incoming.as_edit(message.edited_at.timestamp())
            await self.inbox.receive(incoming)

    def _incoming(self, message: discord.Message) -> Incoming | None:
        if message.author.bot or message.type not in _WRITTEN:
            return None
        reply_to = self._replied_to(message)
        incoming = Incoming(
            chat=str(message.channel.id),
            id=str(message.id),
            account=str(message.author.id),
            name=message.author.display_name,
            text=self._text(message),
            group=_group(message.channel),
            addressed=self._client.user in message.mentions or bool(reply_to and reply_to.by_agent),
            attachments=_attachments(message),
            reply_to=reply_to,
            # A forward does not say who wrote it.
            forwarded=[Quote(text=_shown(each), attachments=_attachments(each)) for each in message.message_snapshots],
            thread_id=str(message.channel.id) if isinstance(message.channel, discord.Thread) else "",
        )
        if message.poll:
            incoming.unsupported = "a poll"
        return incoming if incoming.addressed or incoming.group is None else None

    def _text(self, message: discord.Message) -> str:
        names = {f"@{user.id}": f"@{user.display_name}" for user in message.mentions}
        names |= {f"@&{role.id}": f"@{role.name}" for role in message.role_mentions}
        names |= {f"#{channel.id}": f"#{channel.name}" for channel in message.channel_mentions}
        if self._client.user:
            names[f"@{self._client.user.id}"] = ""
        text = re.sub(r"<([@#])!?(&?\d+)>", lambda found: names.get(found[1] + found[2], found[0]), message.content)
        return " ".join([text, *(f"[A sticker: {each.name}]" for each in message.stickers)]).strip()

    def _replied_to(self, message: discord.Message) -> Quote | None:
        if message.type != discord.MessageType.reply or not message.reference:
            return None
        earlier = message.reference.resolved
        if isinstance(earlier, discord.Message) and (earlier.content or earlier.author == self._client.user):
            return self._quote(earlier)
        # An event leaves out what others wrote in a server. The API has it, if the portal allows that.
        return Quote(id=str(message.reference.message_id))

    def _quote(self, message: discord.Message) -> Quote:
        start = message.reference and message.reference.resolved
        if message.type == discord.MessageType.thread_starter_message and isinstance(start, discord.Message):
            message = start
        parts = [self._text(message), *map(_embedded, message.embeds), *map(_shown, message.message_snapshots)]
        text = "\n".join(filter(None, parts))
        return Quote(
            id=str(message.id),
            author=message.author.display_name,
            by_agent=message.author == self._client.user,
            text=text or ("" if message.attachments else _HIDDEN),
            attachments=_attachments(message),
        )

    async def look_up(self, message: Incoming, message_id: str) -> Quote:
        channel = self._client.get_partial_messageable(int(message.chat))
        return self._quote(await channel.fetch_message(int(message_id)))

    async def thread(self, message: Incoming) -> list[Quote]:
        channel = self._client.get_partial_messageable(int(message.chat))
        before = discord.Object(int(message.edits or message.id))
        latest = [each async for each in channel.history(limit=THREAD_MESSAGES, before=before)]
        kinds = (*_WRITTEN, discord.MessageType.thread_starter_message)
        return [self._quote(each) for each in reversed(latest) if each.type in kinds]

    async def _interaction(self, interaction: discord.Interaction) -> None:
        """A button's press, or a command from the menu. Discord waits three seconds for a response."""
        data: dict[str, Any] = dict(interaction.data or {})
        is_command = interaction.type == discord.InteractionType.application_command
        text = data.get("custom_id", "")
        if is_command:
            text = " ".join([f"/{data['name']}", *(str(option["value"]) for option in data.get("options", []))])
        group = _group(interaction.channel) if interaction.channel else "unknown"
        if is_command or group is None:
            message = Incoming(
                chat=str(interaction.channel_id), id=str(interaction.id), account=str(interaction.user.id)
            )
            said = {"name": interaction.user.display_name, "text": text, "group": group, "addressed": True}
            await self.inbox.receive(message.model_copy(update=said))
        with suppress(discord.DiscordException):
            if is_command:
                await interaction.response.send_message(f"/{data['name']}", ephemeral=True)
            else:
                await interaction.response.defer()

    async def set_menu(self, commands: dict[str, str]) -> None:
        listed: Any = [
            {"type": 1, "name": name, "description": summary[:100], "options": [_ARGUMENT]}
            for name, summary in commands.items()
        ]
        await self._client.http.bulk_upsert_global_commands(self._client.application_id or 0, listed)

    def _channel(self, message: Outgoing) -> discord.PartialMessageable:
        if not message.chat.isdecimal():
            raise RefusedError(f"{message.chat} is not the id of a Discord channel.")
        return self._client.get_partial_messageable(int(message.chat))

    async def send(self, message: Outgoing) -> str:
        view = discord.ui.View()
        for label, text in message.buttons.items():
            view.add_item(discord.ui.Button(label=label, custom_id=text))
        view.stop()  # presses arrive as interactions, also after a restart
        sent = await self._channel(message).send(
            message.text, view=view, nonce=message.key[:25], suppress_embeds=True, silent=message.quiet
        )
        return str(sent.id)

    async def edit(self, message: Outgoing, message_id: str) -> None:
        await self._channel(message).get_partial_message(int(message_id)).edit(content=message.text)

    async def delete(self, message: Outgoing, message_id: str) -> None:
        await self._channel(message).get_partial_message(int(message_id)).delete()

    async def typing(self, message: Outgoing) -> None:
        await self._channel(message).typing()

    async def send_file(self, message: Outgoing, file: File) -> None:
        await self._channel(message).send(
            file=discord.File(io.BytesIO(file.content), file.name), nonce=message.key[:25], silent=message.quiet
        )

    async def send_voice(self, message: Outgoing, file: File) -> None:
        """The library cannot mark a message as a voice message."""
        flags = discord.MessageFlags(voice=True, suppress_notifications=message.quiet)
        about = {"id": 0, "filename": file.name, "duration_secs": file.voice_seconds, "waveform": _LEVEL_WAVEFORM}
        payload = {"flags": flags.value, "attachments": [about], "nonce": message.key[:25], "enforce_nonce": True}
        form: list[dict[str, Any]] = [
            {"name": "payload_json", "value": json.dumps(payload)},
            {"name": "files[0]", "value": file.content, "filename": file.name, "content_type": "audio/ogg"},
        ]
        route = Route("POST", "/channels/{channel_id}/messages", channel_id=self._channel(message).id)
        await self._client.http.request(route, form=form)

    async def download(self, attachment: Attachment) -> bytes:
        return await web.fetch(attachment.reference)

    def fault(self, error: Exception) -> Exception:
        if isinstance(error, discord.HTTPException):
            return http_fault(error.status, error.text)
        return error


def _group(channel: Any) -> str | None:
    """A server that is not in the library's cache yet leaves `guild` empty, so private has to be proved."""
    if isinstance(channel, discord.DMChannel):
        return None
    return str(getattr(channel, "parent_id", channel.id))


def _attachments(message: discord.Message | discord.MessageSnapshot) -> list[Attachment]:
    return [
        Attachment(
            reference=each.url, name=each.filename, media_type=each.content_type or "", is_voice=message.flags.voice
        )
        for each in message.attachments
    ]


def _shown(forward: discord.MessageSnapshot) -> str:
    return "\n".join(filter(None, [forward.content, *map(_embedded, forward.embeds)]))


def _embedded(embed: discord.Embed) -> str:
    """Reports from other bots are usually embeds."""
    fields = [f"{field.name}: {field.value}" for field in embed.fields]
    return "\n".join(filter(None, [embed.title, embed.description, *fields, embed.url]))

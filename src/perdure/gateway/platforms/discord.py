"""Discord: its gateway's websocket and its REST API. A chat is a channel's id, which a thread has too."""

import asyncio
import io
import re
from contextlib import suppress

import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route

from perdure.core.settings.gateway import Discord
from perdure.gateway import markup, web
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import RefusedError, http_fault
from perdure.schemas.gateway import Attachment, Incoming

discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class _Client(discord.Client):
    """The library runs each handler as a task of its own, which would lose the order of messages."""

    def __init__(self) -> None:
        # Mentions and private messages come with their text, so no privileged intent is needed.
        intents = discord.Intents(guilds=True, guild_messages=True, dm_messages=True)
        super().__init__(intents=intents, allowed_mentions=discord.AllowedMentions.none(), guild_ready_timeout=0.1)
        self.arrivals: asyncio.Queue[discord.Message | discord.Interaction | None] = asyncio.Queue()

    async def on_connect(self) -> None:
        self.arrivals.put_nowait(None)

    async def on_message(self, message: discord.Message) -> None:
        self.arrivals.put_nowait(message)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        self.arrivals.put_nowait(interaction)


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
        while True:
            event = await self._client.arrivals.get()
            if event is None:
                self.inbox.connected()
            elif isinstance(event, discord.Interaction):
                await self._press(event)
            elif not event.author.bot:
                await self._message(event)

    async def _message(self, message: discord.Message) -> None:
        own = self._client.user.id if self._client.user else 0
        await self.inbox.receive(
            Incoming(
                chat=str(message.channel.id),
                id=str(message.id),
                account=str(message.author.id),
                name=message.author.display_name,
                text=re.sub(rf"<@!?{own}>", "", message.content),
                group=str(getattr(message.channel, "parent_id", message.channel.id)) if _in_guild(message) else None,
                addressed=any(user.id == own for user in message.mentions),
                attachments=[
                    Attachment(reference=each.url, name=each.filename, media_type=each.content_type or "")
                    for each in message.attachments
                ],
            )
        )

    async def _press(self, press: discord.Interaction) -> None:
        if not press.guild_id and (text := dict(press.data or {}).get("custom_id")):
            chat = str(press.channel_id)
            account = str(press.user.id)
            await self.inbox.receive(Incoming(chat=chat, id=str(press.id), account=account, text=str(text)))
        with suppress(discord.DiscordException):
            await press.response.defer()

    def _channel(self, message: Outgoing) -> discord.PartialMessageable:
        if not message.chat.isdecimal():
            raise RefusedError(f"{message.chat} is not the id of a Discord channel.")
        return self._client.get_partial_messageable(int(message.chat))

    async def send(self, message: Outgoing) -> str:
        view = discord.ui.View()
        for label, text in message.buttons.items():
            view.add_item(discord.ui.Button(label=label, custom_id=text))
        view.stop()  # presses arrive as interactions, also after a restart
        sent = await self._channel(message).send(message.text, view=view, nonce=message.key[:25], suppress_embeds=True)
        return str(sent.id)

    async def edit(self, message: Outgoing, message_id: str) -> None:
        await self._channel(message).get_partial_message(int(message_id)).edit(content=message.text)

    async def typing(self, message: Outgoing) -> None:
        await self._channel(message).typing()

    async def send_file(self, message: Outgoing, file: File) -> None:
        await self._channel(message).send(
            file=discord.File(io.BytesIO(file.content), file.name), nonce=message.key[:25]
        )

    async def download(self, attachment: Attachment) -> bytes:
        return await web.fetch(attachment.reference)

    def fault(self, error: Exception) -> Exception:
        if isinstance(error, discord.HTTPException):
            return http_fault(error.status, error.text)
        return error


def _in_guild(message: discord.Message) -> bool:
    """A server that is not in the library's cache yet leaves `guild` empty, so private has to be proved."""
    return not isinstance(message.channel, discord.DMChannel)

"""Telegram: the Bot API by long polling. A chat is CHAT or CHAT/TOPIC."""

import asyncio
import logging
import math
import mimetypes
import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

import telegram
from telegram import error as errors
from telegram.ext import filters
from telegram.request import HTTPXRequest

from perdure.core.errors import LimitError, SettingsError
from perdure.core.settings.gateway import Telegram
from perdure.gateway import markup
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, RateLimitedError, RefusedError
from perdure.schemas.gateway import Attachment, Contact, Incoming, Location, Quote

log = logging.getLogger(__name__)
_FORMAT: dict[str, Any] = {"parse_mode": "HTML", "disable_web_page_preview": True}
_UPDATES = ["message", "edited_message", "callback_query"]
_BATCH = 100
_VCARD_DETAIL = re.compile(r"^(?:\w+\.)?(?:TEL|EMAIL)[^:\n]*:([^\r\n]+)", re.M | re.I)
_UNREADABLE = {"poll": "a poll", "dice": "a dice", "game": "a game", "story": "a story", "sticker": "a sticker"}


class TelegramAdapter(Adapter[Telegram]):
    limit = 4096
    dialect = markup.HTML
    pace = 1
    edits = True

    async def listen(self) -> None:
        base = self.settings.base_url.rstrip("/").removesuffix("/bot")
        request = HTTPXRequest(connection_pool_size=32, read_timeout=30, pool_timeout=30, media_write_timeout=100)
        self._bot = telegram.Bot(self.keys["TELEGRAM_BOT_TOKEN"], f"{base}/bot", f"{base}/file/bot", request)
        async with self._bot:
            offset = None
            wait = 0
            while True:
                updates = await self._updates(offset, wait)
                for update in updates:
                    await self._update(update)
                    offset = update.update_id + 1
                if not wait and len(updates) < _BATCH:
                    self.inbox.connected()
                    wait = 25
                await asyncio.sleep(0.05)  # a proxy may answer at once instead of holding the request

    async def _updates(self, offset: int | None, wait: int) -> tuple[telegram.Update, ...]:
        """Asking from a later offset is what acknowledges the updates before it."""
        try:
            return await self._bot.get_updates(offset, _BATCH, wait, _UPDATES)
        except errors.Conflict as error:
            if wait or "webhook is active" not in error.message:
                raise SettingsError(f"Another program uses this bot's token. Stop it. Telegram says: {error}") from None
        log.warning("telegram: an earlier program has left a webhook, which is removed. Waiting messages are kept.")
        await self._bot.delete_webhook(drop_pending_updates=False)
        return await self._bot.get_updates(offset, _BATCH, wait, _UPDATES)

    async def _update(self, update: telegram.Update) -> None:
        if update.callback_query:
            return await self._press(update.callback_query)
        message = update.message or update.edited_message
        if (
            not message
            or not message.from_user
            or message.from_user.is_bot
            or filters.StatusUpdate.ALL.check_update(update)
        ):
            return
        incoming = self._content(message)
        incoming.text, mentions = re.subn(rf"@{self._bot.username}\b", "", incoming.text, flags=re.I)
        incoming.reply_to = self._replied_to(message)
        incoming.addressed = bool(mentions or (incoming.reply_to and incoming.reply_to.by_agent))
        if update.edited_message:
            if not (message.text or message.caption) or message.forward_origin:
                return  # a live location has moved
            incoming = incoming.as_edit(update.update_id)
        elif message.forward_origin:
            incoming = incoming.as_forwarded(_origin(message.forward_origin))
        await self.inbox.receive(incoming)

    def _content(self, message: telegram.Message) -> Incoming:
        sender = message.from_user or message.chat
        incoming = Incoming(
            chat=_chat(message),
            id=str(message.message_id),
            account=str(sender.id),
            name=sender.full_name or "",
            text=_text(message),
            group=None if message.chat.type == "private" else str(message.chat_id),
            attachments=_attachments(message),
            thread_id=str(message.message_thread_id) if message.is_topic_message else "",
        )
        if place := message.location:
            name = f"{message.venue.title}, {message.venue.address}" if message.venue else ""
            incoming.locations = [Location(latitude=place.latitude, longitude=place.longitude, name=name)]
        if card := message.contact:
            name = f"{card.first_name} {card.last_name or ''}".strip()
            listed = _VCARD_DETAIL.findall(card.vcard or "")
            incoming.contacts = [Contact(name=name, details=list(dict.fromkeys([card.phone_number, *listed])))]
        if not incoming.is_readable:
            kinds = (words for kind, words in _UNREADABLE.items() if getattr(message, kind))
            incoming.unsupported = next(kinds, "that kind of message")
        return incoming

    def _replied_to(self, message: telegram.Message) -> Quote | None:
        """In a topic, a message that replies to nothing is given as a reply to the topic's beginning."""
        earlier = message.reply_to_message
        if earlier and not earlier.forum_topic_created:
            content = self._content(earlier)
            quote = content.as_quote(_origin(earlier.forward_origin) if earlier.forward_origin else content.name)
            quote.by_agent = content.account == str(self._bot.id)
        elif message.external_reply:
            quote = Quote(author=_origin(message.external_reply.origin))
        else:
            return None
        if message.quote:
            quote.text += f"\n\n[The part that is replied to:] {message.quote.text}"
        return quote

    async def _press(self, query: telegram.CallbackQuery) -> None:
        message = query.message
        if message and message.chat.type == "private":
            press = Incoming(chat=str(message.chat.id), id=f"press {query.id}", account=str(query.from_user.id))
            press.name = query.from_user.full_name
            press.text = query.data or ""
            if isinstance(message, telegram.Message) and message.is_topic_message:
                press.chat = _chat(message)
                press.thread_id = str(message.message_thread_id)
            await self.inbox.receive(press)
        with suppress(errors.TelegramError):
            await query.answer()

    async def set_menu(self, commands: dict[str, str]) -> None:
        await self._bot.set_my_commands(list(commands.items()))

    async def send(self, message: Outgoing) -> str:
        row = [telegram.InlineKeyboardButton(label, callback_data=text) for label, text in message.buttons.items()]
        keyboard = telegram.InlineKeyboardMarkup([row]) if row else None
        sent = await self._bot.send_message(**_sending(message), text=message.text, reply_markup=keyboard, **_FORMAT)
        return str(sent.message_id)

    async def edit(self, message: Outgoing, message_id: str) -> None:
        try:
            await self._bot.edit_message_text(message.text, _place(message)["chat_id"], int(message_id), **_FORMAT)
        except errors.BadRequest as error:
            if "not modified" not in error.message:
                raise

    async def delete(self, message: Outgoing, message_id: str) -> None:
        await self._bot.delete_message(_place(message)["chat_id"], int(message_id))

    async def typing(self, message: Outgoing) -> None:
        await self._bot.send_chat_action(**_place(message), action="typing")

    async def send_file(self, message: Outgoing, file: File) -> None:
        if file.is_image:
            with suppress(errors.BadRequest):  # too large or too narrow for a photo
                await self._bot.send_photo(**_sending(message), photo=file.content, filename=file.name)
                return
        await self._bot.send_document(**_sending(message), document=file.content, filename=file.name)

    async def send_voice(self, message: Outgoing, file: File) -> None:
        seconds = math.ceil(file.voice_seconds or 0)
        try:
            await self._bot.send_voice(**_sending(message), voice=file.content, filename=file.name, duration=seconds)
        except errors.BadRequest:  # people can switch voice messages off
            await self.send_file(message, file)

    async def download(self, attachment: Attachment) -> bytes:
        try:
            file = await self._bot.get_file(attachment.reference)
        except errors.BadRequest as error:
            if "too big" in error.message:
                raise LimitError(error.message) from None
            raise
        return bytes(await file.download_as_bytearray())

    def fault(self, error: Exception) -> Exception:
        if isinstance(error, errors.RetryAfter):
            wait: float | timedelta = error.retry_after
            return RateLimitedError(wait.total_seconds() if isinstance(wait, timedelta) else wait)
        # The library keeps a server error's status only in its text.
        if isinstance(error, errors.InvalidToken) or str(error).endswith("(503)"):
            return NotSentError(str(error))
        refused = isinstance(error, errors.BadRequest | errors.Forbidden | errors.ChatMigrated)
        return RefusedError(str(error)) if refused else error


def _place(message: Outgoing) -> dict[str, Any]:
    chat, _, topic = message.chat.partition("/")
    return {"chat_id": chat, "message_thread_id": int(topic) if topic.isdecimal() else None}


def _sending(message: Outgoing) -> dict[str, Any]:
    return _place(message) | {"disable_notification": message.quiet}


def _chat(message: telegram.Message) -> str:
    return f"{message.chat_id}/{message.message_thread_id}" if message.is_topic_message else str(message.chat_id)


def _text(message: telegram.Message) -> str:
    """With the address after each link's label."""
    if message.sticker and message.sticker.emoji:
        return f"[A sticker: {message.sticker.emoji}]"
    links = [each for each in (*message.entities, *message.caption_entities) if each.url]
    changes = [(each.offset + each.length, 0, f" ({each.url})") for each in links]
    return markup.spliced(message.text or message.caption or "", changes)


def _attachments(message: telegram.Message) -> list[Attachment]:
    if message.photo:  # in several sizes, the largest last
        return [Attachment(reference=message.photo[-1].file_id, name="photo.jpg")]
    if memo := message.voice:
        return [Attachment(reference=memo.file_id, name="voice.ogg", media_type="audio/ogg", is_voice=True)]
    if round_video := message.video_note:
        return [Attachment(reference=round_video.file_id, name="note.mp4", media_type="video/mp4", is_voice=True)]
    if file := message.audio or message.document or message.video:
        name = file.file_name or f"file{mimetypes.guess_extension(file.mime_type or '') or ''}"
        return [Attachment(reference=file.file_id, name=name, media_type=file.mime_type or "")]
    return []


def _origin(origin: telegram.MessageOrigin) -> str:
    if isinstance(origin, telegram.MessageOriginUser):
        return origin.sender_user.full_name
    if isinstance(origin, telegram.MessageOriginHiddenUser):
        return origin.sender_user_name
    chat = getattr(origin, "chat", None) or getattr(origin, "sender_chat", None)
    return str(chat.effective_name or "") if chat else ""

"""Telegram: the Bot API by long polling. A chat is CHAT or CHAT/TOPIC."""

import asyncio
import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

import telegram
from telegram import error as errors
from telegram.request import HTTPXRequest

from perdure.core.settings.gateway import Telegram
from perdure.gateway import markup
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.faults import NotSentError, RateLimitedError, RefusedError
from perdure.schemas.gateway import Attachment, Incoming

_FORMAT: dict[str, Any] = {"parse_mode": "HTML", "disable_web_page_preview": True}


class TelegramAdapter(Adapter[Telegram]):
    limit = 4096
    dialect = markup.HTML
    pace = 1
    edits = True

    async def listen(self) -> None:
        base = self.settings.base_url.rstrip("/").removesuffix("/bot")
        request = HTTPXRequest(connection_pool_size=32, read_timeout=30, pool_timeout=30)
        self._bot = telegram.Bot(self.keys["TELEGRAM_BOT_TOKEN"], f"{base}/bot", f"{base}/file/bot", request)
        async with self._bot as bot:
            self.inbox.connected()
            offset = None
            while True:
                # Asking from a later offset is what acknowledges the updates before it.
                for update in await bot.get_updates(offset, timeout=25, allowed_updates=["message", "callback_query"]):
                    if update.message:
                        await self._message(update.message)
                    elif update.callback_query:
                        await self._press(update.callback_query)
                    offset = update.update_id + 1
                await asyncio.sleep(0.05)  # a proxy may answer at once instead of holding the request

    async def _message(self, message: telegram.Message) -> None:
        if not (sender := message.from_user) or sender.is_bot:
            return
        text, mentions = re.subn(rf"@{self._bot.username}\b", "", message.text or message.caption or "", flags=re.I)
        answered = message.reply_to_message and message.reply_to_message.from_user
        files = [Attachment(reference=photo.file_id, name="photo.jpg") for photo in message.photo[-1:]]
        if voice := message.voice:
            files.append(Attachment(reference=voice.file_id, name="voice.ogg", media_type="audio/ogg"))
        if file := message.audio or message.document or message.video:
            files.append(
                Attachment(reference=file.file_id, name=file.file_name or "file", media_type=file.mime_type or "")
            )
        topic = f"/{message.message_thread_id}" if message.is_topic_message else ""
        await self.inbox.receive(
            Incoming(
                chat=f"{message.chat_id}{topic}",
                id=str(message.message_id),
                account=str(sender.id),
                name=sender.full_name,
                text=text,
                group=None if message.chat.type == "private" else str(message.chat_id),
                addressed=bool(mentions or (answered and answered.id == self._bot.id)),
                attachments=files,
            )
        )

    async def _press(self, query: telegram.CallbackQuery) -> None:
        if query.message and query.message.chat.type == "private":
            chat = str(query.message.chat.id)
            account = str(query.from_user.id)
            await self.inbox.receive(
                Incoming(chat=chat, id=f"press {query.id}", account=account, text=query.data or "")
            )
        with suppress(errors.TelegramError):
            await query.answer()

    async def send(self, message: Outgoing) -> str:
        row = [telegram.InlineKeyboardButton(label, callback_data=text) for label, text in message.buttons.items()]
        keyboard = telegram.InlineKeyboardMarkup([row]) if row else None
        sent = await self._bot.send_message(**_place(message), text=message.text, reply_markup=keyboard, **_FORMAT)
        return str(sent.message_id)

    async def edit(self, message: Outgoing, message_id: str) -> None:
        try:
            await self._bot.edit_message_text(message.text, _place(message)["chat_id"], int(message_id), **_FORMAT)
        except errors.BadRequest as error:
            if "not modified" not in error.message:
                raise

    async def typing(self, message: Outgoing) -> None:
        await self._bot.send_chat_action(**_place(message), action="typing")

    async def send_file(self, message: Outgoing, file: File) -> None:
        if file.is_image:
            with suppress(errors.BadRequest):  # too large or too narrow for a photo
                await self._bot.send_photo(**_place(message), photo=file.content, filename=file.name)
                return
        await self._bot.send_document(**_place(message), document=file.content, filename=file.name)

    async def download(self, attachment: Attachment) -> bytes:
        return bytes(await (await self._bot.get_file(attachment.reference)).download_as_bytearray())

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

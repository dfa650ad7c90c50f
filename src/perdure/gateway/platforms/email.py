"""Email: IMAP IDLE in, SMTP out. A chat is an address."""

import asyncio
import base64
import logging
import re
import socket
import ssl
from contextlib import suppress
from email.message import EmailMessage
from email.utils import formatdate

import aiosmtplib
from imapclient import IMAPClient

from perdure.core.settings.gateway import Email
from perdure.gateway import mail
from perdure.gateway.adapter import Adapter, File, Outgoing
from perdure.gateway.connection import back_off
from perdure.gateway.faults import NotSentError, RefusedError
from perdure.schemas.gateway import Attachment

log = logging.getLogger(__name__)
MAX_MAIL_BYTES = 30_000_000
_IDLE_SECONDS = 20


def _idle(imap: IMAPClient, seconds: float) -> None:
    """Wait for news. That of a mail which came just before is missed, so waits are short, at first very short."""
    imap.idle()
    imap.idle_check(seconds)
    imap.idle_done()


class EmailAdapter(Adapter[Email]):
    limit = 100_000

    async def listen(self) -> None:
        imap = await asyncio.to_thread(self._log_in)
        try:
            folder = await asyncio.to_thread(imap.select_folder, "INBOX", readonly=True)
            validity, _, seen = (await self.inbox.cursor() or "").partition(":")
            # Mail from before the very first start is not answered.
            last = int(seen) if validity == str(folder[b"UIDVALIDITY"]) else folder[b"UIDNEXT"] - 1
            validity = str(folder[b"UIDVALIDITY"])
            await self.inbox.save_cursor(f"{validity}:{last}")
            is_caught_up = False
            waits = back_off(_IDLE_SECONDS)
            while True:
                found = await asyncio.to_thread(imap.search, ["UID", f"{last + 1}:*"])
                # N:* always matches the newest mail, even one below N.
                if not (fresh := sorted(uid for uid in found if uid > last)):
                    if not is_caught_up:
                        is_caught_up = True
                        self.inbox.connected()
                    await asyncio.to_thread(_idle, imap, next(waits))
                for last in fresh:
                    waits = back_off(_IDLE_SECONDS)
                    await self._take(imap, last, f"{validity}:{last}")
                    await self.inbox.save_cursor(f"{validity}:{last}")
        finally:
            with suppress(OSError):  # this also ends a thread that is still waiting
                imap.socket().shutdown(socket.SHUT_RDWR)

    def _log_in(self) -> IMAPClient:
        settings = self.settings
        context = ssl.create_default_context()
        secure = settings.imap_security == "tls"
        imap = IMAPClient(settings.imap_host, settings.imap_port, ssl=secure, ssl_context=context, timeout=60)
        if settings.imap_security == "starttls":
            imap.starttls(context)
        imap.login(settings.user or settings.address, self.keys["EMAIL_PASSWORD"])
        return imap

    async def _take(self, imap: IMAPClient, uid: int, name: str) -> None:
        fetched = await asyncio.to_thread(imap.fetch, [uid], [f"BODY.PEEK[]<0.{MAX_MAIL_BYTES + 1}>"])
        raw = fetched.get(uid, {}).get(b"BODY[]<0>") or b""
        read = (
            await asyncio.to_thread(mail.read, raw, name, self.settings.address, self.settings.authserv_id)
            if len(raw) <= MAX_MAIL_BYTES
            else "it is too large"
        )
        if isinstance(read, str):
            log.info("email: mail %s is passed over: %s", uid, read)
        else:
            await self.inbox.receive(read)

    async def send(self, message: Outgoing) -> str:
        letter = self._compose(message)
        await self._post(letter)
        return str(letter["Message-ID"])

    async def send_file(self, message: Outgoing, file: File) -> None:
        letter = self._compose(message)
        (kind, _, subtype) = file.media_type.partition("/")
        letter.add_attachment(file.content, maintype=kind, subtype=subtype, filename=" ".join(file.name.split()))
        await self._post(letter)

    def _compose(self, message: Outgoing) -> EmailMessage:
        if not re.fullmatch(r"[^\s@,;<>]+@[^\s@,;<>]+", message.chat):
            raise RefusedError(f"{message.chat!r} is not an email address.")
        letter = EmailMessage()
        subject = message.context.get("subject")
        letter["From"] = self.settings.address
        letter["To"] = message.chat
        letter["Date"] = formatdate()
        letter["Subject"] = f"Re: {re.sub('(?i)^re: *', '', subject)}" if subject else "From Perdure"
        letter["Message-ID"] = f"<{message.key}@{self.settings.address.rpartition('@')[2]}>"
        letter["Auto-Submitted"] = "auto-replied"
        letter["X-Auto-Response-Suppress"] = "All"
        if answered := message.context.get("id"):
            letter["In-Reply-To"] = letter["References"] = answered
        letter.set_content(message.text, cte="quoted-printable")
        return letter

    async def _post(self, letter: EmailMessage) -> None:
        settings = self.settings
        await aiosmtplib.send(
            letter,
            hostname=settings.smtp_host,
            port=settings.smtp_port,
            username=settings.user or settings.address,
            password=self.keys["EMAIL_PASSWORD"],
            use_tls=settings.smtp_security == "tls",
            start_tls=settings.smtp_security == "starttls",
        )

    async def download(self, attachment: Attachment) -> bytes:
        return base64.b64decode(attachment.reference)

    def fault(self, error: Exception) -> Exception:
        cause = error.recipients[0] if isinstance(error, aiosmtplib.SMTPRecipientsRefused) else error
        if not isinstance(cause, aiosmtplib.SMTPResponseException):
            return error
        final = isinstance(cause, aiosmtplib.SMTPRecipientRefused | aiosmtplib.SMTPDataError) and cause.code >= 500
        if final:
            return RefusedError(str(cause))
        return NotSentError(str(cause))

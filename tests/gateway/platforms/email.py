"""People who write to a real Dovecot, and get their answers through aiosmtpd."""

import asyncio
import email
import email.policy
import imaplib
import textwrap
import uuid
from email.message import EmailMessage

from aiosmtpd.smtp import SMTP, AuthResult

from tests.gateway.platforms.base import WRITER, Real, Shown


class Email(Real):
    user, stranger, groups = "me@example.com", "other@example.com", False
    has = frozenset({"reply", "forward", "history"})

    async def open(self):
        def session():
            return SMTP(
                self, hostname="localhost", authenticator=self._check, auth_required=True, auth_require_tls=False
            )

        self.address, self.letters = f"agent{uuid.uuid4().hex[:8]}@example.org", []
        self._smtp = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0)
        self.keys = {"EMAIL_PASSWORD": "mail-password"}
        self.table = {"address": self.address, "authserv_id": "mx.example.org", "pairing": True}
        for kind, port in (("imap", self.server), ("smtp", self._smtp.sockets[0].getsockname()[1])):
            self.table |= {
                f"{kind}_host": "127.0.0.1",
                f"{kind}_port": await self.wire(port),
                f"{kind}_security": "none",
            }

    def _check(self, server, session, envelope, mechanism, login):
        return AuthResult(success=(login.login.decode(), login.password) == (self.address, b"mail-password"))

    async def handle_DATA(self, server, session, envelope):
        self.letters.append(letter := email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.files += [part.get_payload(decode=True) for part in letter.iter_attachments()]
        if text := letter.get_body().get_content().replace("\r\n", "\n").strip():
            self.shown.append(Shown(envelope.rcpt_tos[0], text, id=letter["Message-ID"], thread=letter["In-Reply-To"]))
        return "250 OK"

    async def push(self, said, **headers):
        letter, proof = EmailMessage(), "mx.example.org; dmarc=pass header.from=example.com"
        usual = {"Authentication-Results": proof, "From": said.account, "To": self.address}
        text = said.text
        if earlier := said.reply_to:
            usual["In-Reply-To"] = earlier.id if isinstance(earlier, Shown) else f"<{earlier.id}@example.com>"
            text += f"\n\nOn Mon, 5 Jan 2026, somebody wrote:\n{textwrap.indent(earlier.text, '> ')}"
        if said.forwarded:  # as Gmail does it
            usual |= {"Subject": "Fwd: A matter", "In-Reply-To": "<first@example.net>"}
            text = f"---------- Forwarded message ---------\nFrom: {WRITER}\nSubject: A matter\n\n{text}"
        for name, value in (usual | {"Message-ID": f"<{said.id}@example.com>"} | headers).items():
            letter[name] = value
        letter.set_content(text)
        if said.file:
            letter.add_attachment(said.file[2], *said.file[1].split("/"), filename=said.file[0])
        with imaplib.IMAP4("127.0.0.1", self.server) as imap:
            imap.login(self.address, "mail-password")
            imap.append("INBOX", None, None, letter.as_bytes())

    async def close(self):
        await super().close()
        self._smtp.close()

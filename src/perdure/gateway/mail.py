"""Reading a mail: whether its sender is proved, whether a person wrote it, and what it says."""

import base64
import re
import time
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage, MIMEPart
from itertools import count
from typing import Any

from perdure.core.errors import LimitError
from perdure.core.text import encoding_of, normalised, one_line
from perdure.gateway import mail_proof, mail_quotes
from perdure.schemas.gateway import Attachment, Incoming, Quote

MAX_PARTS = 200
MAX_HEADER_CHARACTERS = 15_000  # of those that are read: the addresses, the subject and the parts' types and names
_ENCLOSED_SECONDS = 10  # of processor time, after which no further mail inside it is read
_AUTOMATIC = ("list-id", "list-unsubscribe", "x-autoreply", "x-autorespond", "x-failed-recipients")


def read(raw: bytes, uid: str, own: str, authserv_id: str) -> Incoming | str:
    """The message in a mail, or why it is passed over."""
    try:
        return _read(message_from_bytes(raw, policy=_bounded_policy()), uid, own, authserv_id)
    except LimitError as error:
        return str(error)
    except Exception as error:  # the parser has many ways to fail, and one bad mail must not hold up the rest
        return f"it cannot be parsed ({type(error).__name__})"


def _bounded_policy() -> "policy.EmailPolicy[EmailMessage]":
    """A parsing policy that limits a mail's parts and headers.

    Anybody can send a mail, and the parser takes quadratic time over a header, anew each time that it is read.
    """
    parts = count()
    headers = dict[tuple[str, str], Any]()

    def part(policy: Any) -> EmailMessage:
        if next(parts) > MAX_PARTS:
            raise LimitError(f"it has more than {MAX_PARTS} parts")
        return EmailMessage(policy)

    def header(name: str, value: str) -> Any:
        if (name, value) not in headers:
            if len(value) + sum(len(known) for _, known in headers) > MAX_HEADER_CHARACTERS:
                raise LimitError(f"its headers have more than {MAX_HEADER_CHARACTERS:,} characters")
            headers[name, value] = policy.default.header_factory(name, value)
        return headers[name, value]

    return policy.default.clone(message_factory=part, header_factory=header)


def _read(mail: EmailMessage, uid: str, own: str, authserv_id: str) -> Incoming | str:
    senders = [address for header in mail.get_all("from", []) for address in header.addresses]
    if len(senders) != 1:
        return "it does not have exactly one sender"
    sender = senders[0].addr_spec.lower()
    if sender == own.lower() or _is_automatic(mail, sender):
        return "it was sent automatically"
    if not mail_proof.is_proved(mail, senders[0].domain.lower(), authserv_id):
        return f"{authserv_id} does not vouch for its sender, {sender}"
    # A signed mail to somebody else stays validly signed when that person passes it on.
    if own.lower() not in _recipients(mail):
        return f"it is not addressed to {own}"
    subject = one_line(str(mail.get("subject", "")), 300)
    message_id = one_line(str(mail.get("message-id", "")), 500)
    replied_to = one_line(str(mail.get("in-reply-to", "")), 500)
    enclosed = list(_enclosed(mail))
    deadline = time.thread_time() + _ENCLOSED_SECONDS
    body = mail_quotes.split(_text(mail), "" if enclosed else subject, bool(replied_to))
    incoming = Incoming(
        chat=sender,
        id=message_id or uid,
        account=sender,
        name=senders[0].display_name,
        text=body.own,
        forwarded=[_quote(each, deadline) for each in enclosed],
        context={"subject": subject, "id": message_id},
    )
    if body.is_forward:  # its subject and its files are the first writer's
        text = f"Subject: {subject}\n\n{body.quoted}"
        incoming.forwarded.append(Quote(author=body.author, text=text, attachments=_attachments(mail)))
        return incoming
    incoming.attachments = _attachments(mail)
    if replied_to:
        incoming.reply_to = Quote(id=replied_to, author=body.author, text=body.quoted)
    elif not enclosed and not body.own.startswith("/"):
        incoming.text = f"{subject}\n\n{body.own}".strip()
    return incoming


def _parts(mail: MIMEPart) -> Iterator[MIMEPart]:
    """Its own, without those of a mail that is attached to it."""
    if mail.get_content_maintype() != "multipart":
        yield mail
        return
    for part in mail.iter_parts():
        yield from _parts(part)


def _enclosed(mail: EmailMessage) -> Iterator[EmailMessage]:
    """Mails that are forwarded as attachments."""
    for part in _parts(mail):
        if part.get_content_type() == "message/rfc822" and isinstance(inner := part.get_payload(0), EmailMessage):
            yield inner


def _quote(mail: EmailMessage, deadline: float) -> Quote:
    if time.thread_time() > deadline:
        raise LimitError(f"the mails in it take more than {_ENCLOSED_SECONDS} s to read")
    fields = [f"{name}: {one_line(str(mail[name]), 300)}" for name in ("Subject", "Date") if name in mail]
    text = "\n".join([*fields, "", _text(mail), *(_quote(each, deadline).text for each in _enclosed(mail))])
    return Quote(author=one_line(str(mail.get("from", "")), 200), text=text, attachments=_attachments(mail))


def _recipients(mail: EmailMessage) -> list[str]:
    """The addresses in the last To and the last Cc header, which are the ones that a signature covers."""
    recipients = []
    for name in ("to", "cc"):
        if headers := mail.get_all(name):
            recipients += [address.addr_spec.lower() for address in headers[-1].addresses]
    return recipients


def _attachments(mail: EmailMessage) -> list[Attachment]:
    attachments = []
    for part in _parts(mail):
        if not part.is_multipart() and (name := part.get_filename()):
            content = base64.b64encode(_bytes(part)).decode()
            attachments.append(Attachment(reference=content, name=name, media_type=part.get_content_type()))
    return attachments


def _is_automatic(mail: EmailMessage, sender: str) -> bool:
    return bool(
        str(mail.get("auto-submitted", "no")).strip().lower() != "no"
        or str(mail.get("precedence", "")).strip().lower() in ("bulk", "list", "junk", "auto_reply")
        or str(mail.get("return-path", "")).strip() == "<>"
        or any(name in mail for name in _AUTOMATIC)
        or re.match(r"(?:mailer-daemon|postmaster|no-?reply|do-?not-?reply)@", sender)
    )


def _bytes(part: MIMEPart) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _text(mail: EmailMessage) -> str:
    """The body as plain text. Mail programs often name a wrong charset, or none."""
    from bs4 import UnicodeDammit

    from perdure.core import html

    body = mail.get_body(("plain", "html"))
    if body is None:
        return ""
    content = _bytes(body)
    encodings = [body.get_content_charset() or "utf-8", encoding_of(content)]
    text = normalised(UnicodeDammit(content, encodings).unicode_markup or "")
    if body.get_content_subtype() == "html":
        return html.text_of(text)
    return text

"""Reading a mail: whether its sender is proved, whether a person wrote it, and what it says."""

import base64
import html
import re
from email import message_from_bytes, policy
from email.message import EmailMessage, MIMEPart
from itertools import count
from typing import Any

from perdure.core.errors import LimitError
from perdure.core.text import decode, one_line
from perdure.schemas.gateway import Attachment, Incoming

MAX_PARTS = 200
MAX_HEADER_CHARACTERS = 15_000  # of those that are read: the addresses, the subject and the parts' types and names
_AUTOMATIC = ("list-id", "list-unsubscribe", "x-autoreply", "x-autorespond", "x-failed-recipients")
_QUOTE_STARTS = re.compile(r"^(?:On [^\n]{1,200}\n?[^\n]{0,200}wrote:|-- |-+ ?Original Message ?-+)$", re.M)


def read(raw: bytes, uid: str, own: str, authserv_id: str) -> Incoming | str:
    """The message in a mail, or why it is passed over."""
    try:
        return _read(message_from_bytes(raw, policy=_bounded_policy()), uid, own, authserv_id)
    except LimitError as error:
        return str(error)
    except Exception as error:  # the parser has many ways to fail, and one bad mail must not hold up the rest
        return f"it cannot be parsed ({type(error).__name__})"


def _bounded_policy() -> "policy.EmailPolicy[EmailMessage]":
    """Anybody can send a mail, and the parser takes quadratic time over a header, anew each time that it is read."""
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
    if not _is_proved(mail, senders[0].domain.lower(), authserv_id):
        return f"{authserv_id} does not vouch for its sender, {sender}"
    # A signed mail to somebody else stays validly signed when that person passes it on.
    named = [
        each.addr_spec.lower()
        for name in ("to", "cc")
        for line in mail.get_all(name, [])[-1:]
        for each in line.addresses
    ]
    if own.lower() not in named:
        return f"it is not addressed to {own}"
    subject = one_line(str(mail.get("subject", "")), 300)
    message_id = one_line(str(mail.get("message-id", "")), 500)
    text = _text(mail)
    is_reply = "in-reply-to" in mail
    if is_reply:
        lines = _QUOTE_STARTS.split(text)[0].splitlines()
        while lines and lines[-1].strip()[:1] in ("", ">"):
            lines.pop()
        text = "\n".join(lines)
    elif subject and not text.lstrip().startswith("/"):
        text = f"{subject}\n\n{text}"
    return Incoming(
        chat=sender,
        id=message_id or uid,
        account=sender,
        name=senders[0].display_name,
        text=text.strip(),
        attachments=[
            Attachment(
                reference=base64.b64encode(_bytes(part)).decode(),
                name=part.get_filename() or "file",
                media_type=part.get_content_type(),
            )
            for part in mail.walk()
            if not part.is_multipart() and part.get_filename()
        ],
        context={"subject": subject, "id": message_id},
    )


def _is_automatic(mail: EmailMessage, sender: str) -> bool:
    return bool(
        str(mail.get("auto-submitted", "no")).strip().lower() != "no"
        or str(mail.get("precedence", "")).strip().lower() in ("bulk", "list", "junk", "auto_reply")
        or str(mail.get("return-path", "")).strip() == "<>"
        or any(name in mail for name in _AUTOMATIC)
        or re.match(r"(?:mailer-daemon|postmaster|no-?reply|do-?not-?reply)@", sender)
    )


def _is_proved(mail: EmailMessage, domain: str, authserv_id: str) -> bool:
    """Only the topmost header counts: the receiving server wrote it, and the sender could have written any other.

    It is read raw, and without comments and quoted strings, all of which can carry the sender's words.
    """
    header = next((value for name, value in mail.raw_items() if name.lower() == "authentication-results"), "")
    kept = ""
    depth = 0
    quoted = False
    for piece in re.findall(r"\\.|.", header.lower()[:20_000], re.S):
        if piece == '"' and not depth:
            quoted = not quoted
        elif piece in "()" and not quoted:
            depth = max(0, depth + (1 if piece == "(" else -1))
        elif not (depth or quoted):
            kept += piece[-1].replace(";", " ") if len(piece) > 1 else piece
    server, *results = [part.split() for part in kept.split(";")]
    proofs = {
        "dmarc=pass": {f"header.from={domain}"},
        "dkim=pass": {f"header.d={domain}", f"header.i=@{domain}"},
    }
    return server[:1] == [authserv_id.lower()] and any(
        words and proofs.get(words[0], set()) & {*words} for words in results
    )


def _bytes(part: MIMEPart) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _text(mail: EmailMessage) -> str:
    if (body := mail.get_body(("plain", "html"))) is None:
        return ""
    try:
        text = _bytes(body).decode(body.get_content_charset() or "utf-8")
    except (LookupError, UnicodeError):
        text = decode(_bytes(body))
    if body.get_content_subtype() == "html":
        text = re.sub(r"<(?:br|/p|/div|/li|/tr)\b[^<>]*>", "\n", text.rpartition("</head>")[2], flags=re.I)
        text = html.unescape(re.sub("<[^<>]*>", "", text))
    return text.replace("\r\n", "\n")

"""Pieces that make one message: an album, a paste that the client split, a forward and the comment on it."""

import re
from datetime import timedelta

from perdure.schemas.gateway import MAX_ATTACHMENTS, Incoming
from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS
from perdure.store.inbox import InboxRecord

# Clients split a paste at a break in the second half of the platform's limit, or else right at the limit.
_SPLIT_FROM = 2000
_CUT_EVERY = 4096
_MOST_FORWARDS = 100
# A comment is sent a moment before what it forwards. Every plain message waits this share of the time for that.
_BRIEFLY = 0.2
_COMMAND = re.compile(r"\s*[/!]\w+(?:@\w+)?(?:\s|$)")


def wants_more(piece: Incoming) -> bool:
    """Whether any piece may follow, plain text included."""
    return len(piece.text) >= _SPLIT_FROM or _is_enclosure(piece)


def wait_after(piece: Incoming, seconds: float) -> timedelta:
    if _stands_alone(piece):
        return timedelta()
    return timedelta(seconds=seconds if wants_more(piece) else seconds * _BRIEFLY)


def joined(waiting: InboxRecord, piece: Incoming) -> Incoming | None:
    """The waiting message with the piece in it, or None if that is a message of its own."""
    first = waiting.message
    if piece.account != first.account or _stands_alone(piece) or not (waiting.wants_more or _is_enclosure(piece)):
        return None
    if piece.reply_to and first.reply_to and piece.reply_to.id != first.reply_to.id:
        return None
    gap = "\n" if piece.text and len(first.text) % _CUT_EVERY else ""
    whole = first.model_copy(
        update={
            "text": first.text + gap + piece.text,
            "attachments": first.attachments + piece.attachments,
            "forwarded": first.forwarded + piece.forwarded,
            "locations": first.locations + piece.locations,
            "contacts": first.contacts + piece.contacts,
            "reply_to": first.reply_to or piece.reply_to,
            "unsupported": first.unsupported or piece.unsupported,
        }
    )
    is_too_large = (
        len(whole.text) > MAX_MESSAGE_CHARACTERS
        or len(whole.all_attachments) > MAX_ATTACHMENTS
        or len(whole.forwarded) + len(whole.locations) + len(whole.contacts) > _MOST_FORWARDS
    )
    return None if is_too_large else whole


def _is_enclosure(piece: Incoming) -> bool:
    """A voice memo is like a sentence, and waits for nothing more."""
    return not piece.is_only_text and not any(each.is_voice for each in piece.attachments)


def _stands_alone(piece: Incoming) -> bool:
    return bool(piece.edits) or (piece.is_only_text and bool(_COMMAND.match(piece.text)))

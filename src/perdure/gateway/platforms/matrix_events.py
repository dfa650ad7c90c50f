"""What a Matrix event says. Its content is whatever its sender made it, so no type is taken for granted."""

import html
import json
import re
from typing import Any

from perdure.schemas.gateway import Attachment, Incoming, Location

Event = dict[str, Any]
_FILES = ("m.image", "m.audio", "m.file", "m.video")
_TEXTS = ("m.text", "m.emote", "m.notice")
_UNREADABLE = {
    "m.room.encrypted": "that message, since I lack its encryption key",
    "m.poll.start": "a poll",
    "org.matrix.msc3381.poll.start": "a poll",
}
_GEO = re.compile(r"geo:(-?\d{1,3}(?:\.\d+)?),(-?\d{1,3}(?:\.\d+)?)")
_LINK = re.compile(r'<a [^>]{0,200}?href="(https?://(?!matrix\.to/)[^"]{1,2000})"')
# Older apps begin a reply with the lines that it answers.
_FALLBACK = re.compile(r"\A(?:>.*\n)+\n?")


def table(content: Event, key: str) -> Event:
    found = content.get(key)
    return found if isinstance(found, dict) else {}


def relation(event: Event, kind: str) -> str:
    """The id of the event that this one replaces (m.replace), or whose thread it is in (m.thread)."""
    related = table(table(event, "content"), "m.relates_to")
    return str(related.get("event_id"))[:255] if related.get("rel_type") == kind else ""


def replied_to(event: Event) -> str:
    """In a thread, each message also points at the one before it, for apps that know no threads."""
    related = table(table(event, "content"), "m.relates_to")
    return "" if related.get("is_falling_back") else str(table(related, "m.in_reply_to").get("event_id") or "")[:255]


def content_of(event: Event) -> Event:
    content = table(event, "content")
    return table(content, "m.new_content") if relation(event, "m.replace") else content


def read(room: str, event: Event) -> Incoming | None:
    """None if the event is no message."""
    if "event_id" not in event or "sender" not in event:
        return None
    incoming = Incoming(chat=room, id=event["event_id"], account=event["sender"])
    content = content_of(event)
    kind = content.get("msgtype")
    body = content.get("body")
    if event.get("type") in _UNREADABLE and content:
        incoming.unsupported = _UNREADABLE[event["type"]]
    elif event.get("type") == "m.sticker":
        incoming.text = f"[A sticker: {body}]"
    elif event.get("type") != "m.room.message" or not isinstance(body, str):
        return None
    elif kind in _TEXTS:
        incoming.text = _with_links(_FALLBACK.sub("", body) if replied_to(event) else body, content)
    elif kind in _FILES:
        incoming.attachments = [_attachment(content, body)]
        incoming.text = "" if body == incoming.attachments[0].name else body
    elif kind == "m.location" and (place := _GEO.match(str(content.get("geo_uri")))):
        incoming.locations = [Location(latitude=float(place[1]), longitude=float(place[2]))]
    else:
        incoming.unsupported = "that kind of message"
    return incoming


def _with_links(body: str, content: Event) -> str:
    """The plain body may have only a link's label."""
    formatted = str(content.get("formatted_body", "")).rpartition("</mx-reply>")[2]
    addresses = dict.fromkeys(map(html.unescape, _LINK.findall(formatted)))
    return " ".join([body, *(f"({address})" for address in addresses if address not in body)])


def _attachment(content: Event, body: str) -> Attachment:
    """An encrypted file's reference is the object with its address and its key."""
    encrypted = table(content, "file")
    return Attachment(
        reference=json.dumps(encrypted) if encrypted else str(content.get("url")),
        name=str(content.get("filename") or body),
        media_type="audio/ogg" if content["msgtype"] == "m.audio" else "",
        is_voice="org.matrix.msc3245.voice" in content,
    )

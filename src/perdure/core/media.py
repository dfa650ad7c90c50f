"""What a file holds, going by its first bytes."""

import base64
import codecs
import re

_IMAGES = {"png": rb"\x89PNG\r\n\x1a\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"}


def as_image(content: bytes) -> dict[str, str] | None:
    """An image as a message carries it, or None if this is no PNG, JPEG, GIF or WebP."""
    for kind, signature in _IMAGES.items():
        if re.match(signature, content, re.S):
            return {"media_type": f"image/{kind}", "data": base64.b64encode(content).decode()}
    return None


def is_binary(content: bytes) -> bool:
    """Whether a file cannot be shown as text."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # UTF-16 is full of NULs
        return False
    return b"\0" in content[:8000]

"""What a file holds, going by its first bytes."""

import base64
import re

_IMAGES = {"png": rb"\x89PNG\r\n\x1a\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"}


def as_image(content: bytes) -> dict[str, str] | None:
    """An image as a message carries it, or None if this is no PNG, JPEG, GIF or WebP."""
    kind = next((name for name, start in _IMAGES.items() if re.match(start, content, re.S)), None)
    return {"media_type": f"image/{kind}", "data": base64.b64encode(content).decode()} if kind else None


def is_binary(content: bytes) -> bool:
    """UTF-16 is full of NULs, and is text all the same."""
    return b"\0" in content[:8000] and not content.startswith((b"\xff\xfe", b"\xfe\xff"))

"""What a file holds, going by its first bytes."""

import base64
import codecs
import io
import re
import zipfile

_IMAGES = {"png": rb"\x89PNG\r\n\x1a\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"}
_MOST_PARTS = 20_000  # listing more would hold up the caller
_MAIN_PART = re.compile(r"word/document\d?\.xml|xl/workbook\.xml|ppt/presentation\.xml")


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


def is_document(content: bytes) -> bool:
    """Whether it is a PDF, or a Word, Excel or PowerPoint file of 2007 or later."""
    return content.startswith(b"%PDF-") or office_kind(content) is not None


def office_kind(content: bytes) -> str | None:
    """The folder of its main part: word, xl or ppt. These files are ZIP archives."""
    if not content.startswith(b"PK") or content.count(b"PK\x01\x02") > _MOST_PARTS:
        return None
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            parts = [_MAIN_PART.fullmatch(name) for name in archive.namelist()]
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return None
    return next((part[0].partition("/")[0] for part in parts if part), None)


def opus_seconds(content: bytes) -> float | None:
    """The length of Opus in Ogg, or None for anything else. Its last page counts the samples, at 48 kHz."""
    if not content.startswith(b"OggS") or b"OpusHead" not in content[:100]:
        return None
    last_page = content.rfind(b"OggS\0")
    return int.from_bytes(content[last_page + 6 : last_page + 14], "little") / 48_000

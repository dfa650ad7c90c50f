"""The body of an HTTP response, as a model reads it."""

from contextlib import suppress
from dataclasses import dataclass

from perdure.core.media import is_binary
from perdure.core.text import decode
from perdure.tools import paging
from perdure.tools.parsers.pdf import pdf_text

_MOST_HTML_BYTES = 3_000_000
_MOST_TAGS = 100_000
_PDF_PAGES = 50


@dataclass(frozen=True)
class Body:
    content: bytes
    media_type: str
    charset: str | None
    url: str


def plain_text(content: bytes, media_type: str, charset: str | None) -> str:
    """In the charset that the server names, or else in the one that it appears to have."""
    if charset:
        with suppress(LookupError, UnicodeError):  # the server may name anything
            return content.decode(charset, errors="replace")
    if is_binary(content):
        return f"[{len(content):,} bytes of {media_type or 'binary data'}. download_file can save them.]"
    return decode(content)


def readable_text(body: Body, whole: bool = False) -> str:
    """A page, a PDF or a text file. With `whole`, a page past the limits is an error."""
    if body.content.startswith(b"%PDF-"):
        most_pages = paging.SCRIPT_ITEMS if whole else _PDF_PAGES
        return pdf_text(body.content, 1, most_pages, "For more, save it with download_file and call read_pdf with")
    if "html" in body.media_type:
        return _page_text(body, whole)
    return plain_text(body.content, body.media_type, body.charset)


def _page_text(body: Body, whole: bool) -> str:
    from perdure.tools.parsers.pages import Page

    pieces = body.content[:_MOST_HTML_BYTES].split(b"<", _MOST_TAGS + 1)
    kept = b"<".join(pieces[: _MOST_TAGS + 1])
    is_cut = len(kept) < len(body.content)
    if whole and is_cut:
        raise paging.too_much(f"{_MOST_HTML_BYTES:,} bytes or {_MOST_TAGS:,} tags of HTML")
    text = Page(kept, body.charset).markdown(body.url)
    if is_cut:
        text += f"\n[Only the first {len(kept):,} bytes were read. download_file can save the whole page.]"
    return text


def without_markup(snippet: str) -> str:
    from perdure.core import html

    return html.text_of(snippet)

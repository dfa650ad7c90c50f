"""The web toolset: pages, requests and downloads. They are made by the worker, whatever the backend."""

import asyncio
import json
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from perdure.core.media import is_binary
from perdure.core.text import decode
from perdure.store import edits
from perdure.tools import paging
from perdure.tools.builtin.documents import pdf_text
from perdure.tools.builtin.fetching import Fetched, fetch_for
from perdure.tools.builtin.files import edit, writable
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result, ToolError, tool

_MOST_HTML_BYTES = 3_000_000
_MOST_TAGS = 100_000
_PDF_PAGES = 50


def _as_list(given: object) -> object:
    """Models often give one URL where a list is asked for."""
    if isinstance(given, str):
        return [given]
    return given


Urls = Annotated[list[str], Field(min_length=1, max_length=10), BeforeValidator(_as_list)]


def _text(got: Fetched) -> str:
    """A body as text, in the charset that the server names or else in the one that it appears to have."""
    if got.charset:
        with suppress(LookupError, UnicodeError):  # the server may name anything
            return got.body.decode(got.charset, errors="replace")
    if is_binary(got.body):
        return f"[{len(got.body):,} bytes of {got.media_type or 'binary data'}. download_file can save them.]"
    return decode(got.body)


def readable_text(got: Fetched, whole: bool = False) -> str:
    """A page, a PDF or a text file as a model reads it. With `whole`, a page past the limits is an error."""
    if got.body.startswith(b"%PDF-"):
        most_pages = paging.SCRIPT_ITEMS if whole else _PDF_PAGES
        return pdf_text(got.body, 1, most_pages)
    if "html" in got.media_type:
        return _page_text(got, whole)
    return _text(got)


def _page_text(got: Fetched, whole: bool) -> str:
    from perdure.tools.builtin.pages import Page

    pieces = got.body[:_MOST_HTML_BYTES].split(b"<", _MOST_TAGS + 1)
    kept = b"<".join(pieces[: _MOST_TAGS + 1])
    is_cut = len(kept) < len(got.body)
    if whole and is_cut:
        raise paging.too_much(f"{_MOST_HTML_BYTES:,} bytes or {_MOST_TAGS:,} tags of HTML")
    text = Page(kept, got.charset).markdown(str(got.url))
    if is_cut:
        text += f"\n[Only the first {len(kept):,} bytes were read.]"
    return text


async def _get(ctx: ToolContext, url: str) -> Fetched:
    if "://" not in url:
        url = f"https://{url}"
    got = await fetch_for(ctx.turn, url)
    if got.status >= 400:
        raise ToolError(f"{got.url} answered HTTP {got.status}.")
    return got


@tool("web", "read", core=True, slow=True, untrusted=True, timeout=700)
async def web_extract(ctx: ToolContext, urls: Urls) -> Result:
    """Read web pages or PDFs as text."""

    async def read(url: str) -> tuple[bool, str]:
        try:
            got = await _get(ctx, url)
            text = await asyncio.to_thread(readable_text, got, ctx.in_script)
            return True, f"[{got.url}]\n{text}"
        except ToolError as error:
            return False, f"[{url}]\nError: {error}"

    pages = await asyncio.gather(*map(read, urls))
    return Result("\n\n".join(text for _, text in pages), any(ok for ok, _ in pages))


@tool("web", "once", untrusted=True, timeout=None)
async def http_request(
    ctx: ToolContext,
    url: str,
    method: Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"] = "GET",
    headers: dict[str, str] | None = None,
    body: Annotated[str | dict[str, Any] | list[Any] | None, "Text, or a value to send as JSON."] = None,
) -> Result:
    """Send an HTTP request, as to an API, and get the status, headers and body."""
    sent = {name.lower(): value for name, value in (headers or {}).items()}
    if isinstance(body, dict | list):
        sent = {"content-type": "application/json"} | sent
        body = json.dumps(body)
    if method == "DELETE":
        await ctx.require_approval(f"DELETE {url}", "deletes something on a server")
    if method not in ("GET", "HEAD", "OPTIONS"):
        await ctx.begin_once()
    content = None
    if body is not None:
        content = body.encode()
    got = await fetch_for(ctx.turn, url, method, sent, content)
    shown = "".join(f"{name}: {value}\n" for name, value in got.headers.items() if name != "set-cookie")
    text = await asyncio.to_thread(_text, got)
    return Result(f"HTTP {got.status} {got.url}\n{shown}\n{text}", got.status < 400, {"status": got.status})


@tool("web", "resume", sandbox=True, slow=True, untrusted=True, timeout=700)
async def download_file(ctx: ToolContext, url: str, path: str) -> str:
    """Download a URL to a file in the sandbox."""
    planned = await edits.planned(ctx.runtime.db, ctx.call.id, await writable(ctx, path))
    if planned and planned.after is not None:
        content = planned.after
    else:
        got = await _get(ctx, url)
        content = got.body
    result = await edit(ctx, path, lambda _: content)
    return result.text

"""The web toolset: pages, requests and downloads. They are made by the worker, whatever the backend."""

import asyncio
import json
import re
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import urljoin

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

Urls = Annotated[
    list[str],
    Field(min_length=1, max_length=10),
    BeforeValidator(lambda given: [given] if type(given) is str else given),
]
_MOST_HTML_BYTES = 3_000_000
_MOST_TAGS = 100_000
_PDF_PAGES = 50


def _text(got: Fetched) -> str:
    if got.charset:
        with suppress(LookupError):
            return got.body.decode(got.charset, errors="replace")
    if is_binary(got.body):
        return f"[{len(got.body):,} bytes of {got.media_type or 'binary data'}. download_file can save them.]"
    return decode(got.body)


def readable_text(got: Fetched, whole: bool = False) -> str:
    if got.body.startswith(b"%PDF-"):
        return pdf_text(got.body, 1, paging.SCRIPT_ITEMS if whole else _PDF_PAGES)
    if "html" not in got.media_type:
        return _text(got)
    from markdownify import MarkdownConverter

    from perdure.tools.builtin.pages import Page

    kept = b"<".join(got.body[:_MOST_HTML_BYTES].split(b"<", _MOST_TAGS + 1)[: _MOST_TAGS + 1])
    if whole and len(kept) < len(got.body):
        raise paging.too_much(f"{_MOST_HTML_BYTES:,} bytes or {_MOST_TAGS:,} tags of HTML")
    page = Page(kept, got.charset)
    title = page.title.get_text(strip=True) if page.title else ""
    for clutter in page.select("title, script, style, noscript, template, svg, nav, footer, iframe, img, [hidden]"):
        clutter.extract()
    for link in page.select("a[href]"):
        with suppress(ValueError):
            link["href"] = urljoin(str(got.url), str(link["href"]))
    main = page.select_one("main") or page
    try:
        text = MarkdownConverter(heading_style="ATX", escape_underscores=False).convert_soup(main)
    except RecursionError:
        text = main.get_text("\n")
    cut = f"\n[Only the first {len(kept):,} bytes were read.]" * (len(got.body) > len(kept))
    return re.sub(r"\n{3,}", "\n\n", f"{title}\n\n{text}").strip() + cut


async def _get(ctx: ToolContext, url: str) -> Fetched:
    got = await fetch_for(ctx.turn, url if "://" in url else f"https://{url}")
    if got.status >= 400:
        raise ToolError(f"{got.url} answered HTTP {got.status}.")
    return got


@tool("web", "read", core=True, slow=True, untrusted=True, timeout=700)
async def web_extract(ctx: ToolContext, urls: Urls) -> Result:
    """Read web pages or PDFs as text."""

    async def read(url: str) -> tuple[bool, str]:
        try:
            got = await _get(ctx, url)
            return True, f"[{got.url}]\n{await asyncio.to_thread(readable_text, got, ctx.in_script)}"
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
    got = await fetch_for(ctx.turn, url, method, sent, None if body is None else body.encode())
    shown = "".join(f"{name}: {value}\n" for name, value in got.headers.items() if name != "set-cookie")
    text = await asyncio.to_thread(_text, got)
    return Result(f"HTTP {got.status} {got.url}\n{shown}\n{text}", got.status < 400, {"status": got.status})


@tool("web", "resume", sandbox=True, slow=True, untrusted=True, timeout=700)
async def download_file(ctx: ToolContext, url: str, path: str) -> str:
    """Download a URL to a file in the sandbox."""
    planned = await edits.planned(ctx.runtime.db, ctx.call.id, await writable(ctx, path))
    content = planned["after"] if planned else (await _get(ctx, url)).body
    return (await edit(ctx, path, lambda _: content)).text

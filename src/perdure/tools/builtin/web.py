"""The web toolset: pages, requests and downloads. They are made by the worker, whatever the backend."""

import asyncio
import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from perdure.store import edits
from perdure.tools.builtin.fetching import Fetched, fetch_for
from perdure.tools.builtin.files import replace_content, writable
from perdure.tools.context import ToolContext
from perdure.tools.isolation.parsing import parse, parse_text
from perdure.tools.parsers.bodies import Body, plain_text, readable_text
from perdure.tools.tool import Result, ToolError, tool


def _as_list(given: object) -> object:
    """Models often give one URL where a list is asked for."""
    if isinstance(given, str):
        return [given]
    return given


Urls = Annotated[list[str], Field(min_length=1, max_length=10), BeforeValidator(_as_list)]


async def _get(ctx: ToolContext, url: str) -> Fetched:
    if "://" not in url:
        url = f"https://{url}"
    got = await fetch_for(ctx.turn, url)
    if got.status >= 400:
        raise ToolError(f"{got.url} answered HTTP {got.status}.")
    return got


@tool("web", "read", core=True, slow=True, untrusted=True, timeout=700)
async def web_extract(ctx: ToolContext, urls: Annotated[Urls, "Their addresses."]) -> Result:
    """Read web pages or PDFs as text."""

    async def read(url: str) -> tuple[bool, str]:
        try:
            got = await _get(ctx, url)
            body = Body(got.body, got.media_type, got.charset, str(got.url))
            text = await parse(ctx.runtime, "the page", readable_text, body, ctx.in_script)
            return True, f"[{got.url}]\n{text}"
        except ToolError as error:
            return False, f"[{url}]\nError: {error}"

    pages = await asyncio.gather(*map(read, urls))
    return Result("\n\n".join(text for _, text in pages), any(ok for ok, _ in pages))


@tool("web", "once", untrusted=True, timeout=None)
async def http_request(
    ctx: ToolContext,
    url: Annotated[str, "With http:// or https://."],
    method: Annotated[
        Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"], "DELETE needs approval."
    ] = "GET",
    headers: Annotated[dict[str, str] | None, "Values by header name."] = None,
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
    text = await parse_text(ctx.runtime, "the response", plain_text, got.body, got.media_type, got.charset)
    return Result(f"HTTP {got.status} {got.url}\n{shown}\n{text}", got.status < 400, {"status": got.status})


@tool("web", "resume", sandbox=True, slow=True, untrusted=True, timeout=700)
async def download_file(
    ctx: ToolContext,
    url: Annotated[str, "The address to fetch."],
    path: Annotated[str, "The file to write. One that exists is replaced."],
) -> str:
    """Download a URL to a file in the sandbox."""
    content = b""  # a retry writes what was recorded
    if not await edits.planned(ctx.runtime.db, ctx.call.id, await writable(ctx, path)):
        content = (await _get(ctx, url)).body
    result = await replace_content(ctx, path, content)
    return result.text

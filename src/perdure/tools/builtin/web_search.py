"""The web toolset, continued: searching through SearXNG or Brave."""

import json
from dataclasses import dataclass
from html import unescape
from typing import Annotated, Any

import httpx2
from pydantic import Field

from perdure.core.text import one_line
from perdure.tools.builtin.fetching import fetch_for
from perdure.tools.context import ToolContext
from perdure.tools.isolation.parsing import parse
from perdure.tools.parsers.bodies import without_markup
from perdure.tools.tool import ToolError, tool


@dataclass(frozen=True)
class Hit:
    """One search result, in plain text."""

    title: str
    url: str
    snippet: str


@tool("web", "read", core=True, slow=True, untrusted=True, timeout=None)
async def web_search(
    ctx: ToolContext,
    query: Annotated[str, "Words to find."],
    limit: Annotated[int, Field(ge=1, le=20), "Most hits."] = 8,
) -> str:
    """Search the web."""
    web = ctx.turn.settings.tools.web
    secrets = ctx.runtime.secrets
    searxng = web.searxng_url or secrets.get("SEARXNG_URL")
    key = secrets.get("BRAVE_API_KEY") or secrets.get("BRAVE_SEARCH_API_KEY")
    if searxng and web.search != "brave":
        hits = await _search_searxng(ctx, searxng, query)
    elif key and web.search != "searxng":
        hits = await _search_brave(ctx, web.brave_url, key, query, limit)
    else:
        raise ToolError(
            "No search service is set up. The user can set tools.web.searxng_url, or BRAVE_API_KEY in .env."
        )
    entries = [f"{hit.title}\n{hit.url}\n{hit.snippet}".strip() for hit in hits[:limit]]
    return "\n\n".join(entries) or "No results."


async def _search_searxng(ctx: ToolContext, base_url: str, query: str) -> list[Hit]:
    url = httpx2.URL(f"{base_url.rstrip('/')}/search", params={"q": query, "format": "json"})
    hints = {403: "Add json to search.formats in its settings.yml."}
    answer = await _ask(ctx, "SearXNG", url, {}, hints)
    hits = []
    for result in answer.get("results", []):
        title = unescape(result.get("title") or "")
        snippet = unescape(result.get("content") or "")
        hits.append(Hit(title, result.get("url"), snippet))
    if not hits and (failures := _failed_engines(answer)):
        raise ToolError(
            f"SearXNG found nothing, and these of its engines failed: {failures}. So there may well be results. "
            "Try again later; if it lasts, the user can enable other engines in its settings.yml."
        )
    return hits


def _failed_engines(answer: dict[str, Any]) -> str:
    """SearXNG answers 200 even if every engine failed, and lists each as a pair of name and cause."""
    failures = []
    for entry in answer.get("unresponsive_engines") or []:
        if isinstance(entry, list) and len(entry) > 1:
            failures.append(f"{entry[0]} ({entry[1]})")
    return one_line(", ".join(failures), 1000)


async def _search_brave(ctx: ToolContext, base_url: str, key: str, query: str, limit: int) -> list[Hit]:
    url = httpx2.URL(f"{base_url.rstrip('/')}/res/v1/web/search", params={"q": query, "count": limit})
    hints = dict.fromkeys((401, 403, 422), "Check BRAVE_API_KEY; a query has at most 400 characters and 50 words.")
    answer = await _ask(ctx, "Brave", url, {"x-subscription-token": key}, hints)
    web = answer.get("web") or {}
    hits = []
    for result in web.get("results", [])[:limit]:
        title = unescape(result.get("title") or "")
        snippet = await parse(ctx.runtime, "a search result", without_markup, result.get("description") or "")
        hits.append(Hit(title, result.get("url"), snippet))
    return hits


async def _ask(
    ctx: ToolContext, service: str, url: httpx2.URL, headers: dict[str, str], hints: dict[int, str]
) -> dict[str, Any]:
    # The user named this host, so it may be a private one.
    own = f"{url.host}:{url.port}" if url.port else url.host
    got = await fetch_for(ctx.turn, str(url), headers={"accept": "application/json"} | headers, trusted=[own])
    if got.status != 200:
        raise ToolError(f"{service} answered HTTP {got.status}. {hints.get(got.status, 'Try again later.')}")
    try:
        return dict(json.loads(got.body))
    except (ValueError, TypeError):
        raise ToolError(f"{service} did not answer with search results. Check its address.") from None

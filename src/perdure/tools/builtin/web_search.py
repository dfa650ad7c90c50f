"""The web toolset, continued: searching through SearXNG or Brave."""

import html
import json
import re
from typing import Annotated, Any

import httpx2
from pydantic import Field

from perdure.tools.builtin.fetching import fetch_for
from perdure.tools.context import ToolContext
from perdure.tools.tool import ToolError, tool


@tool("web", "read", core=True, slow=True, untrusted=True, timeout=None)
async def web_search(ctx: ToolContext, query: str, limit: Annotated[int, Field(ge=1, le=20)] = 8) -> str:
    """Search the web."""
    web = ctx.turn.settings.tools.web
    secrets = ctx.runtime.secrets
    searxng = web.searxng_url or secrets.get("SEARXNG_URL")
    key = secrets.get("BRAVE_API_KEY") or secrets.get("BRAVE_SEARCH_API_KEY")
    if searxng and web.search != "brave":
        hints = {403: "Add json to search.formats in its settings.yml."}
        url = httpx2.URL(f"{searxng.rstrip('/')}/search", params={"q": query, "format": "json"})
        hits = (await _ask(ctx, "SearXNG", url, {}, hints)).get("results", [])
    elif key and web.search != "searxng":
        hints = dict.fromkeys((401, 403, 422), "Check BRAVE_API_KEY; a query has at most 400 characters and 50 words.")
        url = httpx2.URL(f"{web.brave_url.rstrip('/')}/res/v1/web/search", params={"q": query, "count": limit})
        hits = ((await _ask(ctx, "Brave", url, {"x-subscription-token": key}, hints)).get("web") or {}).get(
            "results", []
        )
    else:
        raise ToolError(
            "No search service is set up. The user can set tools.web.searxng_url, or BRAVE_API_KEY in .env."
        )
    entries = [
        f"{_plain(hit.get('title'))}\n{hit.get('url')}\n{_plain(hit.get('content') or hit.get('description'))}".strip()
        for hit in hits[:limit]
    ]
    return "\n\n".join(entries) or "No results."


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


def _plain(text: str | None) -> str:
    return html.unescape(re.sub(r"</?(strong|b|em)>", "", text or ""))

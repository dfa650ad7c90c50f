"""Commands that only show something."""

from collections.abc import Mapping
from typing import Any

from perdure.core.usage import shown_budget, shown_cost
from perdure.slash.chat import Chat
from perdure.slash.command import command, skills_of
from perdure.slash.markdown import bullets, code, plain


@command("tools")
async def tools(chat: Chat, _: str) -> str:
    """List the tools."""
    toolsets: dict[str, list[str]] = {}
    for row in await chat.client.get("/v1/tools"):
        toolsets.setdefault(row["toolset"], []).append(code(row["name"]) + " (off)" * (not row["enabled"]))
    return bullets([f"{plain(name)}: {', '.join(names)}" for name, names in sorted(toolsets.items())], "No tools.")


@command("skills", "[WORD]", private=True)
async def skills(chat: Chat, word: str) -> str:
    """List the skills, or those that mention a word."""
    every = (await skills_of(chat)).items()
    lines = [f"{code('/' + name)} {plain(about, 100)}" for name, about in every if _has(word, f"{name} {about}")]
    return bullets(lines, "No such skill." if word else "No skills yet.")


@command("memory", "[WORD]", private=True)
async def memory(chat: Chat, word: str) -> str:
    """Show what Perdure remembers, or the part that mentions a word."""
    rows = await chat.client.get("/v1/memory")
    listed = bullets([plain(row["text"], 300) for row in rows if _has(word, row["text"])], "Nothing is remembered.")
    notice = (await chat.client.get("/v1/memory-room"))["notice"]
    return f"{listed}\n\n{notice}".rstrip()


@command("search", "QUERY", private=True)
async def search(chat: Chat, query: str) -> str:
    """Search past sessions."""
    rows = await chat.client.get("/v1/search", query=query, limit=8)
    return bullets([f"{code(row['session'])} {plain(row['text'], 200)}" for row in rows], "Nothing was found.")


@command("agents", private=True)
async def agents(chat: Chat, _: str) -> str:
    """Show the sub-agents."""
    rows = await chat.client.get("/v1/agents", session=chat.session)
    return bullets([f"{code(row['turn'])} {row['status']}: {plain(row['goal'], 80)}" for row in rows], "No sub-agents.")


@command("cron", private=True)
async def cron(chat: Chat, _: str) -> str:
    """List the scheduled jobs."""
    lines = [
        f"{plain(row['name'])}: {code(row['schedule'])} {plain(row['timezone'])}, {row['state']}"
        for row in await chat.client.get("/v1/jobs")
    ]
    return bullets(lines, "No jobs. Ask for one, as in “every weekday at nine, summarise my inbox”.")


@command("usage")
async def usage(chat: Chat, _: str) -> str:
    """Show tokens and cost."""
    lines = []
    if chat.session:
        lines.append(f"This session: {spent((await chat.client.get('/v1/usage', session=chat.session))['total'])}")
    if chat.private:
        recent = await chat.client.get("/v1/usage", days=30)
        lines.append(f"The last 30 days: {spent(recent['total'])}")
        lines += [shown_budget(**budget) for budget in recent["budgets"]]
    return bullets(lines, "Nothing was used yet.")


def spent(total: Mapping[str, Any]) -> str:
    cost = f", cost {shown_cost(total['cost'], total['unpriced_calls'])}" if total["calls"] else ""
    tokens = f"{total['prompt_tokens']:,} tokens in ({total['cached_tokens']:,} cached)"
    return f"{tokens}, {total['completion_tokens']:,} out{cost}"


def _has(word: str, text: str) -> bool:
    return word.casefold() in text.casefold()

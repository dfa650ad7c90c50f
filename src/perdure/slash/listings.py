"""Commands that only show something."""

from perdure.core.usage import shown_budget, shown_cost
from perdure.schemas.usage import UsageSum
from perdure.slash.chat import Chat
from perdure.slash.command import command, skills_of
from perdure.slash.markdown import bullets, code, plain


@command("tools")
async def tools(chat: Chat, _: str) -> str:
    """List the tools."""
    toolsets: dict[str, list[str]] = {}
    for tool in await chat.client.tools.list():
        label = code(tool.name)
        if not tool.enabled:
            label += " (off)"
        toolsets.setdefault(tool.toolset, []).append(label)
    lines = [f"{plain(toolset)}: {', '.join(labels)}" for toolset, labels in sorted(toolsets.items())]
    return bullets(lines, "No tools.")


@command("skills", "[WORD]", private=True)
async def skills(chat: Chat, word: str) -> str:
    """List the skills, or those that mention a word."""
    every = (await skills_of(chat)).items()
    lines = [f"{code('/' + name)} {plain(about, 100)}" for name, about in every if _has(word, f"{name} {about}")]
    return bullets(lines, "No such skill." if word else "No skills yet.")


@command("memory", "[WORD]", private=True)
async def memory(chat: Chat, word: str) -> str:
    """Show what Perdure remembers, or the part that mentions a word."""
    facts = await chat.client.memory.list()
    room = await chat.client.memory.room()
    lines = [plain(fact.text, 300) for fact in facts if _has(word, fact.text)]
    listed = bullets(lines, "Nothing is remembered.")
    return f"{listed}\n\n{room.notice}".rstrip()


@command("search", "QUERY", private=True)
async def search(chat: Chat, query: str) -> str:
    """Search past sessions."""
    hits = await chat.client.search.find(query, limit=8)
    lines = [f"{code(hit.session)} {plain(hit.text, 200)}" for hit in hits]
    return bullets(lines, "Nothing was found.")


@command("agents", private=True)
async def agents(chat: Chat, _: str) -> str:
    """Show the sub-agents."""
    turns = await chat.client.sessions.agents(session=chat.session)
    lines = [f"{code(turn.turn)} {turn.status}: {plain(turn.goal, 80)}" for turn in turns]
    return bullets(lines, "No sub-agents.")


@command("cron", private=True)
async def cron(chat: Chat, _: str) -> str:
    """List the scheduled jobs."""
    jobs = await chat.client.jobs.list()
    lines = [f"{plain(job.name)}: {code(job.schedule)} {plain(job.timezone)}, {job.state}" for job in jobs]
    return bullets(lines, "No jobs. Ask for one, as in “every weekday at nine, summarise my inbox”.")


@command("usage")
async def usage(chat: Chat, _: str) -> str:
    """Show tokens and cost."""
    lines = []
    if chat.session:
        session = await chat.client.usage.report(session=chat.session)
        lines.append(f"This session: {_spent(session.total)}")
    if chat.private:
        recent = await chat.client.usage.report(days=30)
        lines.append(f"The last 30 days: {_spent(recent.total)}")
        lines += [shown_budget(budget.period, budget.limit, budget.spent) for budget in recent.budgets]
    return bullets(lines, "Nothing was used yet.")


def _spent(total: UsageSum) -> str:
    text = f"{total.prompt_tokens:,} tokens in ({total.cached_tokens:,} cached), {total.completion_tokens:,} out"
    if total.calls:
        text += f", cost {shown_cost(total.cost, total.unpriced_calls)}"
    return text


def _has(word: str, text: str) -> bool:
    return word.casefold() in text.casefold()

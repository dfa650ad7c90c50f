"""The memory toolset."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from perdure.learning import announcing, briefing, forgetting, learner
from perdure.learning import memory as remembered
from perdure.learning.learner import Learner
from perdure.store import calls, facts, turns
from perdure.store.facts import FactRecord
from perdure.tools.context import ToolContext
from perdure.tools.tool import ToolError, tool

WAITS = "It waits for the user's approval: `perdure learned`."


async def learn_once(ctx: ToolContext, change: Callable[[Learner], Awaitable[str]]) -> str:
    """Make a change and note its result in one transaction, so that a retry repeats only the answer."""
    if not ctx.turn.profile.learn:
        raise ToolError("Memory and skills cannot be changed in this turn.")
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        if done := (await calls.get(tx, ctx.call.id)).notes.get("learned"):
            return str(done)
        result = await change(await learner.open_for(ctx.runtime, tx, ctx.turn))
        await announcing.in_turn(tx, ctx.turn)
        return str(await calls.note(tx, ctx.call.id, "learned", result))


@tool("memory", "resume", core=True, available=lambda turn: turn.profile.recall)
async def memory(
    ctx: ToolContext,
    action: Annotated[Literal["add", "replace", "remove", "search"], "replace needs old_text."],
    content: Annotated[str, "One fact, or a query."] = "",
    target: Annotated[Literal["user", "memory"], "user: about the user."] = "memory",
    quote: Annotated[str, "The user's exact words."] = "",
    old_text: Annotated[str, "Part of the fact to change."] = "",
    topic: Annotated[str, "Replaces the user fact on this topic."] = "",
    scope: Annotated[Literal["user", "project"] | None, "project: holds only in this workspace."] = None,
) -> str:
    """Keep a fact that will matter in later sessions. It must rest on the user's words or a step that succeeded."""
    if action == "search":
        found = await remembered.recall(ctx.runtime, ctx.turn.owner, content, ctx.session.directory, loosely=True)
        return briefing.search_results(remembered.within(found, briefing.room_for("search", ctx.turn.settings.model)))

    async def change(by: Learner) -> str:
        if action == "remove":
            fact = await _named(by, old_text or content)
            retired = await by.retire(fact, quote)
            return WAITS if retired.held else f"Retired. `perdure memory forget {fact.id}` erases it."
        older = []
        if action == "replace":
            older.append(await _named(by, old_text))
        try:
            fact, result = await by.note(content, target, quote, older, scope or "", topic=topic[:100])
        except forgetting.ForgottenError:
            await by.erase_review()
            return forgetting.REFUSAL  # raised below, so that the review's mark for erasure is committed
        if result == "added" and fact.kind == "user":
            room = briefing.room_for("profile", ctx.turn.settings.model)
            profile = await remembered.profile(by.tx, by.by.owner, by.directory, room)
            if notice := briefing.overflow_notice(profile):
                return f"Saved. Tell the user this: {notice}"
        return {"added": "Saved.", "pending": WAITS}.get(result, "Known already.")

    outcome = await learn_once(ctx, change)
    if outcome == forgetting.REFUSAL:
        raise ToolError(outcome)
    return outcome


async def _named(by: Learner, part: str) -> FactRecord:
    found = await facts.containing(by.tx, by.by.owner, part.strip(), by.directory) if part.strip() else []
    if len(found) != 1:
        raise ToolError(f"`old_text` must be a part of exactly one fact, and matches {len(found)}. Search first.")
    return found[0]

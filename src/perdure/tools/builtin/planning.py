"""The planning toolset: a task list, and questions to the user."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from perdure.store import sessions, turns
from perdure.store.database import jsonb
from perdure.tools.context import ToolContext
from perdure.tools.tool import tool


class Item(BaseModel):
    id: str | int = Field("", description="By default its number.")
    content: str = Field("", max_length=2000, description="The task.")
    status: Literal["pending", "in_progress", "completed", "cancelled"] = Field("pending", description="Its state.")


def render_todo(items: list[dict[str, str]]) -> str:
    return "\n".join(f"{item['id']}. [{item['status']}] {item['content']}" for item in items)


@tool("planning", "resume", core=True)
async def todo(
    ctx: ToolContext,
    todos: Annotated[list[Item] | None, Field(max_length=500), "Replaces the list, unless merge."] = None,
    merge: Annotated[bool, "Update by id, and keep the other items."] = False,
) -> str:
    """Keep a task list for work of many steps. Without todos, show it."""
    if todos is None:
        return render_todo(ctx.session.todo) or "The list is empty."
    items = {item["id"]: item for item in ctx.session.todo} if merge else {}
    for item in todos:
        same = next((key for key, known in items.items() if merge and known["content"] == item.content), None)
        key = str(item.id or same or len(items) + 1)
        items[key] = {
            "id": key,
            "content": item.content or items.get(key, {}).get("content", ""),
            "status": item.status,
        }
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        await sessions.change(tx, ctx.session.id, todo=jsonb(list(items.values())))
    return render_todo(list(items.values())) or "The list is empty."


@tool("planning", "resume", core=True, available=lambda turn: turn.profile.attended)
async def clarify(
    ctx: ToolContext,
    question: Annotated[str, "One question."],
    choices: Annotated[list[str] | None, Field(max_length=20), "Answers to offer."] = None,
) -> str:
    """Ask the user a question and wait for the answer. Use it only when you cannot sensibly decide."""
    answer = await ctx.ask(question, choices or [])
    return "No answer came. Use your judgement, and say what you assumed." if answer is None else answer

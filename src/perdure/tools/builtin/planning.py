"""The planning toolset: a task list, and questions to the user."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from perdure.store import sessions, turns
from perdure.store.database import jsonb
from perdure.tools.context import ToolContext
from perdure.tools.tool import ToolError, tool

Status = Literal["pending", "in_progress", "completed", "cancelled"]


class Item(BaseModel):
    id: str | int = Field("", description="By default its number.")
    content: str = Field("", max_length=2000, description="The task.")
    status: Status | None = Field(None, description="Its state.")


def render_todo(items: list[dict[str, str]]) -> str:
    return "\n".join(f"{item['id']}. [{item['status']}] {item['content']}" for item in items)


def updated_todo(kept: list[dict[str, str]], changes: list[Item]) -> list[dict[str, str]]:
    """A change finds its item by its id, or else by its content. What it leaves out stays as it was."""
    items = {item["id"]: item for item in kept}
    id_by_content = {item["content"]: item["id"] for item in kept}
    given_ids = [str(change.id) for change in changes if change.id != ""]
    if len(set(given_ids)) < len(given_ids):
        raise ToolError("Two items have the same id. Nothing was changed.")

    for change in changes:
        key = str(change.id) or id_by_content.get(change.content) or _free_id(len(items) + 1, {*items, *given_ids})
        before = items.get(key, {"content": "", "status": "pending"})
        content = change.content or before["content"]
        if not content:
            raise ToolError(f"Item {key} needs content, or merge and the id of an item. Nothing was changed.")
        items[key] = {"id": key, "content": content, "status": change.status or before["status"]}
    return list(items.values())


def _free_id(number: int, taken: set[str]) -> str:
    while str(number) in taken:
        number += 1
    return str(number)


@tool("planning", "resume", core=True)
async def todo(
    ctx: ToolContext,
    todos: Annotated[list[Item] | None, Field(max_length=500), "Replaces the list, unless merge."] = None,
    merge: Annotated[bool, "Update by id, and keep the other items."] = False,
) -> str:
    """Keep a task list for work of many steps. Without todos, show it."""
    if todos is None:
        return render_todo(ctx.session.todo) or "The list is empty."
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        session = await sessions.get(tx, ctx.session.id)  # a workflow's calls run side by side
        items = updated_todo(session.todo if merge else [], todos)
        await sessions.change(tx, session.id, todo=jsonb(items))
    return render_todo(items) or "The list is empty."


@tool("planning", "resume", core=True, available=lambda turn: turn.profile.attended)
async def clarify(
    ctx: ToolContext,
    question: Annotated[str, "One question."],
    choices: Annotated[list[str] | None, Field(max_length=20), "Answers to offer."] = None,
) -> str:
    """Ask the user a question and wait for the answer. Use it only when you cannot sensibly decide."""
    answer = await ctx.ask(question, choices or [])
    return "No answer came. Use your judgement, and say what you assumed." if answer is None else answer

"""Questions about the user, answered from what is remembered."""

import asyncio

from pydantic import BaseModel, Field

from perdure.core import settings as config
from perdure.learning import honcho, memory
from perdure.llm.types import Request
from perdure.runtime import intake
from perdure.service.routing import Caller, route
from perdure.store import facts
from perdure.store.database import Row

_INSTRUCTIONS = (
    "Answer the question about the user from these numbered facts alone, and cite their numbers. "
    "Say so if the user changed their mind, or if the facts do not tell."
)


class Question(BaseModel):
    question: str = Field(min_length=1, max_length=2000)


@route("POST", "/v1/memory/ask")
async def ask(caller: Caller, body: Question) -> Row:
    """An answer, and the facts that the model was shown. With Honcho switched on, Honcho answers."""
    runtime = caller.runtime
    if (learning := config.load(runtime.home).learning).honcho:
        given = (runtime.secrets, learning.honcho_workspace, caller.owner, body.question)
        if answer := await asyncio.to_thread(honcho.ask, *given):
            return {"answer": answer, "facts": [], "provider": "honcho"}
    related = await memory.recall(caller.db, caller.owner, body.question, None, loosely=True)
    known = await facts.about_user(caller.db, caller.owner, "")
    rows = [*{row["id"]: row for row in (*related[:30], *known, *related[30:])}.values()]
    if not rows:
        return {"answer": "Nothing that is remembered bears on that.", "facts": [], "provider": "perdure"}
    settings = intake.settings_for(runtime)
    selection = memory.within(rows, settings.model.context_window // 4)
    listed = "\n".join(f"[{row['id']}] {memory.line(row)[2:]}" for row in selection.shown)
    if selection.left_out:
        listed += f"\nFacts left out for lack of room: {len(selection.left_out)}. Say so in your answer."
    question = runtime.secrets.redact(f"{listed}\n\nQuestion: {body.question}")
    reply = await runtime.meter.aside(caller.owner, "memory", settings, Request.single(_INSTRUCTIONS, question))
    return {"answer": reply.text, "facts": [memory.view(row) for row in selection.shown], "provider": "perdure"}

"""Questions about the user, answered from what is remembered."""

from perdure.core import settings as config
from perdure.learning import honcho, memory
from perdure.llm.types import Request
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.memory import MemoryAnswer
from perdure.store import facts

_INSTRUCTIONS = (
    "Answer the question about the user from these numbered facts alone, and cite their numbers. "
    "Say so if the user changed their mind, or if the facts do not tell."
)
_BEST_MATCHES = 30  # they come before the user's profile, and the other matches after it


async def answer(runtime: Runtime, owner: str, question: str) -> MemoryAnswer:
    learning = config.load(runtime.home).learning
    if learning.honcho and (text := await honcho.ask(runtime.secrets, learning.honcho_workspace, owner, question)):
        return MemoryAnswer(answer=text, facts=[], provider="honcho")

    matches = await memory.recall(runtime, owner, question, None, loosely=True)
    profile = await facts.about_user(runtime.db, owner, "")
    ranked = {fact.id: fact for fact in (*matches[:_BEST_MATCHES], *profile, *matches[_BEST_MATCHES:])}
    if not ranked:
        return MemoryAnswer(answer="Nothing that is remembered bears on that.", facts=[], provider="perdure")

    settings = intake.settings_for(runtime)
    selection = memory.within(list(ranked.values()), settings.model.context_window // 4)
    listed = "\n".join(f"[{fact.id}] {memory.line(fact).removeprefix('- ')}" for fact in selection.shown)
    if selection.left_out:
        listed += f"\nFacts left out for lack of room: {len(selection.left_out)}. Say so in your answer."
    request = Request.single(_INSTRUCTIONS, f"{listed}\n\nQuestion: {question}")
    reply = await runtime.meter.aside(owner, "memory", settings, request)
    return MemoryAnswer(answer=reply.text, facts=[fact.public() for fact in selection.shown], provider="perdure")

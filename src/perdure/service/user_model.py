"""Questions about the user."""

from perdure.learning import questions
from perdure.schemas.memory import MemoryAnswer, MemoryQuestion
from perdure.service.parameters import Caller
from perdure.service.routing import new_router

router = new_router("user_model")


@router.post("/memory/ask")
async def ask(caller: Caller, body: MemoryQuestion) -> MemoryAnswer:
    """An answer, and the facts that the model was shown. With Honcho switched on, Honcho answers."""
    return await questions.answer(caller.runtime, caller.owner, body.question)

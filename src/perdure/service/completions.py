"""Model calls outside any session."""

from perdure.runtime import plain_calls
from perdure.schemas.completions import PlainCompletion, PlainRequest
from perdure.service.parameters import Caller
from perdure.service.routing import new_router

router = new_router("completions")


@router.post("/completions/plain")
async def plain(caller: Caller, body: PlainRequest) -> PlainCompletion:
    """One model call with no session and no tools. It counts towards the budgets."""
    return await plain_calls.complete(caller.runtime, caller.owner, body)

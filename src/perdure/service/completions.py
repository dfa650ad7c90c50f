"""Model calls outside any session."""

from perdure.runtime import plain_calls
from perdure.schemas.completions import PlainCompletion, PlainRequest
from perdure.service.routing import Caller, route


@route("POST", "/v1/completions/plain")
async def plain(caller: Caller, body: PlainRequest) -> PlainCompletion:
    """One model call with no session and no tools. It counts towards the budgets."""
    return await plain_calls.complete(caller.runtime, caller.owner, body)

"""A request that is sent again under its Idempotency-Key gets the first answer, and takes no second effect."""

import hashlib
from collections.abc import Awaitable, Callable

from fastapi import Request, Response

from perdure.core.errors import ConflictError, UsageError
from perdure.service.parameters import KEY_HEADER, Access
from perdure.store import keyed_requests

_LONGEST_KEY = 400


def key_of(request: Request) -> str | None:
    key = request.headers.get(KEY_HEADER)
    if key and len(key) > _LONGEST_KEY:
        raise UsageError(f"An Idempotency-Key has up to {_LONGEST_KEY} characters.")
    return key


async def once(caller: Access, key: str, request: str, respond: Callable[[], Awaitable[Response]]) -> Response:
    fingerprint = hashlib.sha256(request.encode()).hexdigest()
    if earlier := await keyed_requests.claim(caller.db, caller.owner, key, fingerprint):
        if earlier.fingerprint != fingerprint:
            raise ConflictError("This Idempotency-Key was used for another request.")
        if earlier.answer is None:
            raise ConflictError("The request with this Idempotency-Key is under way, or its outcome is unknown.")
        return Response(earlier.answer, media_type="application/json")

    try:
        response = await respond()
    except UsageError:  # it was refused, so it took no effect
        await keyed_requests.release(caller.db, caller.owner, key)
        raise
    await keyed_requests.settle(caller.db, caller.owner, key, bytes(response.body))
    return response

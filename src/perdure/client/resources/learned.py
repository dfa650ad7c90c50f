"""Changes to memory and skills, and the reviews that make them."""

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.changes import Change, ChangeDetail, ChangeState, ChangeVerb, NoReview, Review


class Learned(Resource[Mode]):
    @operation
    async def get(self, change: int) -> ChangeDetail:
        return await self._get(ChangeDetail, f"/v1/learned/{change}")

    @operation
    async def decide(self, change: int, verb: ChangeVerb) -> Change:
        return await self._send(Change, "POST", f"/v1/learned/{change}/{verb}", repeatable=True)

    @operation
    async def review(self, turn: str, *, wait: float = 0) -> Review | NoReview:
        """A turn's review. With `wait` it starts now, if it has not yet, and has that many seconds to end."""
        found = await self._connection.get(f"/v1/turns/{segment(turn)}/review", wait=wait)
        if found["turn"]:
            return Review.model_validate(found)
        return NoReview.model_validate(found)

    @operation
    async def list(self, *, limit: int = 50, state: ChangeState | None = None) -> list[Change]:
        return await self._get(list[Change], "/v1/learned", limit=limit, state=state)

"""What sessions and turns did, step by step. `before` is the number of a turn or of a step."""

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.submission import Image
from perdure.schemas.timeline import Draft, Overview, SentRequest, Timeline, ToolCallDetail, TurnTimeline


class Timelines(Resource[Mode]):
    @operation
    async def session(self, session: str, *, before: int | None = None, turns: int = 10, steps: int = 30) -> Timeline:
        path = f"/v1/sessions/{segment(session)}/timeline"
        return await self._get(Timeline, path, before=before, turns=turns, steps=steps)

    @operation
    async def turn(self, turn: str, *, before: int | None = None, steps: int = 30) -> TurnTimeline:
        return await self._get(TurnTimeline, f"/v1/turns/{segment(turn)}/timeline", before=before, steps=steps)

    @operation
    async def overview(self, turn: str) -> Overview:
        return await self._get(Overview, f"/v1/turns/{segment(turn)}/overview")

    @operation
    async def draft(self, turn: str) -> Draft:
        return await self._get(Draft, f"/v1/turns/{segment(turn)}/draft")

    @operation
    async def tool_call(self, call: str) -> ToolCallDetail:
        return await self._get(ToolCallDetail, f"/v1/tool-calls/{segment(call)}")

    @operation
    async def request(self, model_call: int) -> SentRequest:
        return await self._get(SentRequest, f"/v1/model-calls/{model_call}/request")

    @operation
    async def image(self, message: int, position: int) -> Image:
        return await self._get(Image, f"/v1/messages/{message}/images/{position}")

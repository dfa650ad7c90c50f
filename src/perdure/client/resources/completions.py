"""Model calls outside any session."""

from typing import Any

from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.completions import PlainCompletion


class Completions(Resource[Mode]):
    @operation
    async def plain(
        self, text: str, *, instructions: str = "", answer_schema: dict[str, Any] | None = None
    ) -> PlainCompletion:
        """One model call with no tools and no memory. Only its usage is stored, and a failure is not retried."""
        body = {"text": text, "instructions": instructions, "answer_schema": answer_schema}
        return await self._send(PlainCompletion, "POST", "/v1/completions/plain", body)

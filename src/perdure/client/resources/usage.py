"""Tokens and cost."""

from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.usage import Grouping, UsageReport


class Usage(Resource[Mode]):
    @operation
    async def report(
        self, *, by: Grouping = "model", days: int | None = None, session: str | None = None
    ) -> UsageReport:
        """Of all time and every session, unless one of those is narrowed."""
        return await self._get(UsageReport, "/v1/usage", by=by, days=days, session=session)

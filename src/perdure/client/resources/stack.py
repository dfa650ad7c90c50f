"""How the stack stands."""

from typing import Any

from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.usage import Figures, Finding, Health, Services, Space


class Stack(Resource[Mode]):
    @operation
    async def health(self) -> Health:
        """Raises UnavailableError if the stack takes no work within the client's patience."""
        return await self._get(Health, "/v1/health")

    @operation
    async def figures(self) -> Figures:
        return await self._get(Figures, "/v1/figures")

    @operation
    async def space(self) -> Space:
        return await self._get(Space, "/v1/space")

    @operation
    async def services(self) -> Services:
        return await self._get(Services, "/v1/services")

    @operation
    async def doctor(self) -> list[Finding]:
        """Without a request to any model."""
        return await self._get(list[Finding], "/v1/doctor")

    @operation
    async def openapi(self) -> dict[str, Any]:
        return await self._get(dict[str, Any], "/v1/openapi.json")

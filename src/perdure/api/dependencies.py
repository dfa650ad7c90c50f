"""What a route can ask for."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Header, Request

from perdure.api.completions import Completions
from perdure.api.metrics import Metrics
from perdure.client import Client
from perdure.core.allowance import Allowance


@dataclass(frozen=True)
class Server:
    """The parts that all requests share."""

    client: Client
    completions: Completions
    metrics: Metrics
    webhook_allowances: dict[tuple[str, int], Allowance] = field(default_factory=dict)


async def _server(request: Request) -> Server:
    server: Server = request.app.state.server
    return server


CurrentServer = Annotated[Server, Depends(_server)]


async def _owner_client(
    server: CurrentServer,
    owner: Annotated[str, Header(alias="X-Perdure-Owner", description="On whose behalf to act.")] = "",
) -> Client:
    return server.client.acting_for(owner or server.client.owner)


OwnerClient = Annotated[Client, Depends(_owner_client)]

"""What the dashboard's pages share, and what one request brings."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from pydantic import BaseModel

from perdure.client import Client
from perdure.dashboard.addresses import Addresses
from perdure.dashboard.logins import Logins


@dataclass(frozen=True)
class Site:
    client: Client
    logins: Logins
    addresses: Addresses

    @property
    def cookie(self) -> str:
        """Its name. Cookies know no ports, and a machine may have several homes."""
        return f"perdure-{self.addresses.port}"


class Done(BaseModel):
    """The answer to an action. The page is then drawn again."""

    note: str = ""
    go: str = ""  # to another page


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _client(request: Request) -> Client:
    """The guard has found the owner."""
    return (await _site(request)).client.acting_for(request.state.owner)


TheSite = Annotated[Site, Depends(_site)]
Owner = Annotated[Client, Depends(_client)]

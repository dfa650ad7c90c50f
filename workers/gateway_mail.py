"""Clears old rows out of the gateway's inbox and outbox."""

from typing import Any

from perdure.store import gateway_mail
from perdure.workers.station import Station, chore


@chore(every=3600)
async def prune_gateway_mail(station: Station, _: list[Any]) -> None:
    await gateway_mail.prune(station.runtime.db)

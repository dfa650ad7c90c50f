"""The one way in: a typed client of the stack's control service."""

from perdure.client.clients import Client, SyncClient
from perdure.client.connection import segment
from perdure.schemas.turns import Event, Turn

__all__ = ["Client", "Event", "SyncClient", "Turn", "segment"]

"""Perdure: a personal agent that does not lose its work."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perdure.client import Client, SyncClient

__version__ = "0.2.0"
__all__ = ["Client", "SyncClient", "__version__"]


def __getattr__(name: str) -> Any:
    # Importing any part of Perdure runs this file, so the client loads only when it is asked for.
    if name in ("Client", "SyncClient"):
        import importlib

        return getattr(importlib.import_module("perdure.client"), name)
    raise AttributeError(f"module 'perdure' has no attribute {name!r}")

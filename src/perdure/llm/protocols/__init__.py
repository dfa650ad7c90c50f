"""One module a wire protocol. Each has `connect(model, endpoint)`, which gives a `Model`."""

import asyncio
import importlib
from types import ModuleType

from perdure.core.settings.model import ModelChoice
from perdure.llm.connections import Endpoint
from perdure.llm.types import Model

_loaded: dict[str, ModuleType] = {}


async def connect(model: ModelChoice, endpoint: Endpoint) -> Model:
    """A protocol's SDK takes seconds and tens of megabytes to import, so that happens on use, off the event loop."""
    name = model.protocol
    if name not in _loaded:
        _loaded[name] = await asyncio.to_thread(importlib.import_module, f"{__name__}.{name}")
    speaker: Model = _loaded[name].connect(model, endpoint)
    return speaker

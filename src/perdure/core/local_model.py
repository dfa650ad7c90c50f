"""How a worker asks the supervisor for the local model, and finds it."""

import asyncio
from pathlib import Path

from perdure.core.errors import PerdureError
from perdure.core.home import Home, read_json

SERVICE = "model"


def state_file(home: Home) -> Path:
    """Written by the model's process: {name, window}, and then either {address, key} or {error}."""
    return home.run / "model.json"


async def endpoint(home: Home, name: str, window: int, patience: float = 30) -> tuple[str, str]:
    """The address and key of a server for this model. One runs at a time, so asking for another replaces it."""
    home.request_service(SERVICE, "perdure.infra.llama", name, str(window))
    async with asyncio.timeout(patience):
        while True:
            state = read_json(state_file(home))
            if (state.get("name"), state.get("window")) == (name, window):
                if "error" in state:
                    home.service_request(SERVICE).unlink(missing_ok=True)
                    state_file(home).unlink(missing_ok=True)
                    raise PerdureError(state["error"])
                return state["address"], state["key"]
            await asyncio.sleep(0.2)

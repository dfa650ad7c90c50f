"""The local model's server by itself, started as the supervisor starts it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import tomlkit

from perdure.core.home import Home, read_json
from perdure.core.local_model import state_file
from tests.support.stack import until

_PATIENCE = 900


@dataclass(frozen=True)
class LlamaServer:
    http: httpx2.Client  # with the server's address, less /v1, and its key
    pid: int


@contextmanager
def running_llama(folder: Path, name: str, window: int, **local: object) -> Iterator[LlamaServer]:
    """Serve a model from a home in `folder`, whose [local] settings are the keyword arguments."""
    home = Home.find(folder)
    log = home.logs / "model.log"
    home.config.write_text(tomlkit.dumps({"local": local}))
    command = [sys.executable, "-m", "perdure.infra.llama", name, str(window)]
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=os.environ | {"PERDURE_HOME": str(home.path)}, stderr=output)
    try:
        until(lambda: state_file(home).exists() or process.poll() is not None, _PATIENCE)
        state = read_json(state_file(home))
        assert "address" in state, state.get("error") or log.read_text()
        address = state["address"].removesuffix("/v1")
        headers = {"Authorization": f"Bearer {state['key']}"}
        with httpx2.Client(base_url=address, headers=headers, timeout=_PATIENCE, trust_env=False) as http:
            until(lambda: _has_loaded(http) or process.poll() is not None, _PATIENCE)
            assert process.poll() is None, log.read_text()
            yield LlamaServer(http, process.pid)
    finally:
        process.kill()
        process.wait()


def _has_loaded(http: httpx2.Client) -> bool:
    try:
        return http.get("/health").is_success
    except httpx2.TransportError:
        return False

"""Serves the local model under the supervisor: `python -m perdure.infra.llama NAME WINDOW`."""

import json
import os
import secrets
import sys
import time
from importlib.resources import files
from pathlib import Path

from perdure.core import settings as config
from perdure.core.errors import PerdureError, UsageError
from perdure.core.home import Home, read_json, write_private
from perdure.core.local_model import state_file
from perdure.infra import programs, weights
from perdure.infra.temporal import free_port, is_free

_IDLE_SECONDS = 900  # after this the model leaves memory until it is next asked


def prepare(home: Home, name: str) -> tuple[Path, Path]:
    """The server and the model's file, fetched if need be."""
    own = config.load(home).local.server
    if own and not os.access(home.locate(own), os.X_OK):
        raise UsageError(f"local.server names {own}, which is not a program.")
    model = weights.gguf_for(name)
    return home.locate(own) if own else programs.program("llama", "llama-server"), model


def serve(home: Home, name: str, window: int) -> None:
    wanted = {"name": name, "window": window}
    try:
        server, model = prepare(home, name)
        with model.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise UsageError(f"{model} is not a GGUF file.")
    except PerdureError as error:
        write_private(state_file(home), json.dumps(wanted | {"error": str(error)}))
        time.sleep(30)  # the worker reports the error and withdraws the request
        return
    local, before = config.load(home).local, read_json(state_file(home))
    port = before["port"] if "port" in before and is_free(before["port"]) else free_port()
    key = before.get("key") or secrets.token_hex(16)
    found = {"address": f"http://127.0.0.1:{port}/v1", "port": port, "key": key}
    write_private(state_file(home), json.dumps(wanted | found))
    command = [str(server), "--model", str(model), "--ctx-size", str(window), "--parallel", "1", "--jinja"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--no-webui", "--offline", "--cache-ram", "1024"]
    command += ["--sleep-idle-seconds", str(_IDLE_SECONDS), "--threads", str(local.threads or -1), "--poll", "0"]
    if "smollm2" in model.name.lower():
        command += ["--chat-template-file", str(files("perdure.infra").joinpath("smollm.jinja"))]
    kept = {
        k: v for k, v in os.environ.items() if k.startswith(("PATH", "HOME", "LD_", "CUDA_", "OMP_", "GGML_", "LLAMA_"))
    }
    # Threads that spin while they wait for each other crawl when anything else wants a core.
    os.execve(server, [*command, *local.arguments], {"OMP_WAIT_POLICY": "passive"} | kept | {"LLAMA_API_KEY": key})


if __name__ == "__main__":
    serve(Home.find(), sys.argv[1], int(sys.argv[2]))

"""Serves the local model under the supervisor: `python -m perdure.infra.llama NAME WINDOW`."""

import json
import os
import secrets
import sys
import time
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from perdure.core import settings as config
from perdure.core.errors import PerdureError, UsageError
from perdure.core.home import Home, read_json, write_private
from perdure.core.local_model import state_file
from perdure.infra import kernels, programs, weights
from perdure.infra.temporal import reused_or_free_port

_IDLE_SECONDS = 900  # after this the model leaves memory until it is next asked
_INHERITED = ("PATH", "HOME", "LD_", "CUDA_", "OMP_", "GGML_", "LLAMA_")
_VALUE_CACHE_TYPE = {"-ctv", "--cache-type-v", "LLAMA_ARG_CACHE_TYPE_V"}
# By a part of the file's name. These models' own templates drop the tools, or earlier calls to them.
_TEMPLATES = {"smollm2": "smollm.jinja", "granite-3.3": "granite.jinja"}


@dataclass(frozen=True)
class Server:
    """A llama-server program, and the vector kernels to load into it."""

    program: Path
    kernels: Path | None = None


def prepare(home: Home, name: str) -> tuple[Server, Path]:
    """The server and the model's file, fetched if need be."""
    own = config.load(home).local.server
    if own and not os.access(home.locate(own), os.X_OK):
        raise UsageError(f"local.server names {own}, which is not a program.")
    model = weights.gguf_for(name)
    if own:
        return Server(home.locate(own)), model
    return _built_in_server(), model


def _built_in_server() -> Server:
    prefix = programs.prefix("llama")
    program = programs.program("llama", "llama-server")
    if not kernels.are_needed(prefix):
        return Server(program)
    try:
        return Server(program, kernels.choose(prefix, kernels.install()))
    except PerdureError as error:
        print(f"The local model will write slowly. {error}", file=sys.stderr)
        return Server(program)


def serve(home: Home, name: str, window: int) -> None:
    """Become a llama-server for this model, and leave its address or the error in the state file."""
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
    local = config.load(home).local
    before = read_json(state_file(home))
    port = reused_or_free_port(before.get("port"))
    key = before.get("key") or secrets.token_hex(16)
    found = {"address": f"http://127.0.0.1:{port}/v1", "port": port, "key": key}
    write_private(state_file(home), json.dumps(wanted | found))
    command = [
        str(server.program),
        *("--host", "127.0.0.1", "--port", str(port), "--no-webui", "--offline"),
        *("--ctx-size", str(window), "--parallel", "1", "--cache-ram", "1024"),
        *("--sleep-idle-seconds", str(_IDLE_SECONDS)),
        *("--threads", str(local.threads or -1), "--poll", "0"),
        *_model_arguments(model),
    ]
    os.execve(server.program, [*command, *local.arguments], _environment(server, key, local.arguments))


def _model_arguments(model: Path) -> list[str]:
    arguments = ["--model", str(model), "--jinja"]
    for family, template in _TEMPLATES.items():
        if family in model.name.lower():
            arguments += ["--chat-template-file", str(files("perdure.infra").joinpath(template))]
    return arguments


def _environment(server: Server, key: str, arguments: list[str]) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
    environment["LLAMA_API_KEY"] = key
    # Threads that spin while they wait for each other crawl when anything else wants a core.
    environment.setdefault("OMP_WAIT_POLICY", "passive")
    if not server.kernels:
        return environment
    # Flash attention goes round the kernels, which makes a long conversation several times slower.
    # A quantised cache of values cannot do without it.
    if _VALUE_CACHE_TYPE.isdisjoint([*arguments, *environment]):
        environment.setdefault("LLAMA_ARG_FLASH_ATTN", "off")
    return kernels.preload(programs.prefix("llama"), server.kernels, environment)


if __name__ == "__main__":
    serve(Home.find(), sys.argv[1], int(sys.argv[2]))

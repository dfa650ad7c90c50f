"""A real Ollama from conda-forge, with a small model that calls tools. For slow tests.

with running_ollama(tmp_path, context_length=4096) as ollama:
    httpx2.post(f"{ollama.address}/v1/chat/completions", json={"model": ollama.model, ...})
"""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from perdure.infra import programs, weights
from perdure.infra.temporal import free_port
from tests.support.programs import is_listening
from tests.support.stack import until

CHECKPOINT = "ibm-granite/granite-3.3-2b-instruct"
MODEL = "granite-test"

# Ollama finds calls in a reply by the text that follows `if .ToolCalls` here. No grammar holds the model to that
# form, and it copies a tool's "type" into its call, so tools are listed without it.
_TEMPLATE = """\
<|start_of_role|>system<|end_of_role|>{{ or .System "You are an assistant." }}
{{- if .Tools }}
When the request needs one of the tools below, respond only with <|tool_call|> and a JSON list of calls.
Each call has a "name" and "arguments".<|end_of_text|>
<|start_of_role|>available_tools<|end_of_role|>[
{{- range $index, $tool := .Tools }}{{ if $index }}, {{ end }}{{ json $tool.Function }}{{ end }}]
{{- end }}<|end_of_text|>
{{ range .Messages }}
{{- if ne .Role "system" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}<|tool_call|>[
{{- range $index, $call := .ToolCalls }}
{{- if $index }}, {{ end }}{"name": "{{ $call.Function.Name }}", "arguments": {{ json $call.Function.Arguments }}}
{{- end }}]
{{- end }}<|end_of_text|>
{{ end }}
{{- end }}<|start_of_role|>assistant<|end_of_role|>"""


@dataclass(frozen=True)
class Ollama:
    address: str  # without /v1
    model: str
    log: Path


@contextmanager
def running_ollama(folder: Path, context_length: int = 4096, num_ctx: int | None = None) -> Iterator[Ollama]:
    """Serve from `folder` until the block ends. `context_length` is the server's default, `num_ctx` the Modelfile's."""
    program = programs.program("ollama-0.24", "ollama")
    folder.mkdir(parents=True, exist_ok=True)
    modelfile = folder / "Modelfile"
    modelfile.write_text(_modelfile(num_ctx))
    port = free_port()
    environment = {
        "HOME": str(folder),
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_CONTEXT_LENGTH": str(context_length),
        "OLLAMA_NO_CLOUD": "1",
    }
    log = folder / "ollama.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            [program, "serve"], env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        until(lambda: is_listening(port) or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        command = [program, "create", MODEL, "--file", modelfile]
        created = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert created.returncode == 0, created.stderr
        yield Ollama(f"http://127.0.0.1:{port}", MODEL, log)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # the model runs in a child of the server
        server.wait()
        for blob in folder.glob("models/blobs/*"):  # pytest keeps its folders, and the model's copy is 1.5 GB
            blob.unlink()


def _modelfile(num_ctx: int | None) -> str:
    lines = [f"FROM {weights.gguf_for(CHECKPOINT)}", f'TEMPLATE """{_TEMPLATE}"""', "PARAMETER temperature 0"]
    if num_ctx:
        lines.append(f"PARAMETER num_ctx {num_ctx}")
    return "\n".join(lines) + "\n"

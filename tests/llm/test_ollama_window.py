"""Ollama's window, which its list of models does not give. tests/backends/test_real_ollama.py tries the real one.

The stand-in follows ollama/ollama: api/types.go (ShowResponse, ProcessModelResponse) and docs/context-length.mdx.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Ollama(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        loaded = [{"name": "m:latest", "model": "m:latest", "context_length": 32_768}] * self.server.loaded
        listed = {"data": [{"id": "m:latest", "object": "model", "owned_by": "library"}]}
        self.answer({"models": loaded} if self.path == "/api/ps" else listed)

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.loaded |= self.path == "/api/generate"
        self.answer({"parameters": self.server.parameters, "model_info": {"llama.context_length": 131_072}})

    def answer(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


@pytest.fixture
def ollama():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Ollama)
    server.loaded, server.parameters, server.url = False, "", f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("provider", ["ollama", "custom"])
async def test_the_window_is_the_one_that_the_model_is_loaded_with(caller, ollama, provider):
    model = caller.choice(provider=provider, name="m", base_url=ollama.url)
    await caller.models.describe(model, load=False)
    assert not ollama.loaded
    assert (await caller.models.describe(model)).context_window == 32_768


async def test_a_window_that_the_model_fixes_needs_no_loading(caller, ollama):
    ollama.parameters = 'stop                           "<end>"\nnum_ctx                        16384'
    model = await caller.models.describe(caller.choice(provider="ollama", name="m", base_url=ollama.url))
    assert (model.context_window, ollama.loaded) == (16_384, False)

"""An OpenAI-compatible /embeddings endpoint, and the default model on disk."""

import json
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from perdure.core.settings.embeddings import DEFAULT_FOR_OTHER_LANGUAGES, DEFAULT_MODEL
from perdure.infra.embedder import files


def real_model(other_languages=False):
    """The [embeddings] table for the default model, which is downloaded once for all tests."""
    files.fetch(DEFAULT_MODEL)
    if other_languages:
        files.fetch(DEFAULT_FOR_OTHER_LANGUAGES)
    return {"enabled": True}


class ScriptedEmbeddings:
    """A text's vector is the sum of its words'. The words of one of `synonyms`, such as "car auto", share theirs."""

    def __init__(self, *synonyms, dimensions=256):
        self.meanings = {word: group for group in synonyms for word in group.split()}
        self.dimensions = dimensions
        self.texts = []
        self.keys = set()
        self.answer = None  # (texts) -> a status and a body to send instead, or None
        script = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
                script.keys.add(self.headers["Authorization"])
                status, body = (script.answer and script.answer(texts)) or script._embedded(texts)
                content = json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.settings = {
            "enabled": True,
            "model": "words",
            "base_url": f"http://127.0.0.1:{self._server.server_port}/v1",
        }

    def _embedded(self, texts):
        self.texts += texts
        return 200, {"data": [{"index": n, "embedding": self._vector(text)} for n, text in enumerate(texts)][::-1]}

    def _vector(self, text):
        total = [0.0] * self.dimensions
        for word in re.findall(r"\w+", text.lower()):
            draw = random.Random(self.meanings.get(word, word))
            weight = 4 if word in self.meanings else 1
            total = [value + draw.gauss(0, weight) for value in total]
        return total

    def close(self):
        self._server.shutdown()
        self._server.server_close()

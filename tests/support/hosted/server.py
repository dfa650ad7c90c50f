"""Stand-ins for the hosted providers, on one loopback server. Each refuses what its service is known to refuse."""

import itertools
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.hosted import chat, gemini, messages, responses
from tests.support.hosted.cache import MarkedCache
from tests.support.hosted.exchange import Answer, Refusal, tokens_in

APIS = ("chat", "messages", "responses", "gemini")
PROVIDER_OF = {"chat": "openrouter", "messages": "anthropic", "responses": "openai", "gemini": "gemini"}
KEY_OF = {api: f"{provider.upper()}_API_KEY" for api, provider in PROVIDER_OF.items()}
_PATHS = {"/v1/chat/completions": chat, "/v1/messages": messages, "/v1/responses": responses}


class Hosted:
    """Set `respond` to a function of the Asked that gives an Answer or raises a Refusal, or use `in_order`."""

    def __init__(self, tls=None):
        self.asked = []
        self.refused = []  # the messages of the protocols' own checks
        self.windows = {}  # what the list of models says
        self.prices = {}  # the same, in OpenRouter's form
        self.respond = lambda asked: Answer("ok")
        self._cache = MarkedCache()
        self._serial = itertools.count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hosted = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.root = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def table(self, api, **more):
        """[model] for this protocol's provider, with nothing but the address changed."""
        base_url = f"{self.root}/v1" if api in ("chat", "responses") else self.root
        return {"provider": PROVIDER_OF[api], "base_url": base_url} | more

    def in_order(self, *answers):
        """One for each request. The last one repeats."""
        left = list(answers)

        def respond(asked):
            answer = left.pop(0) if len(left) > 1 else left[0]
            if isinstance(answer, Refusal):
                raise answer
            return answer(asked) if callable(answer) else answer

        self.respond = respond

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def take(self, protocol, body, headers, path):
        try:
            asked = protocol.read(body, headers, path)
            if asked.api in ("chat", "messages"):
                asked.read, asked.written = self._cache.use(asked.model, asked.blocks)
            else:
                asked.read = self._seen_before(asked)
        except Refusal as refusal:
            self.refused.append(refusal.message)
            raise
        self.asked.append(asked)
        return protocol.stream(asked, self.respond(asked), next(self._serial))

    def _seen_before(self, asked):
        """These services cache by themselves: the longest earlier request that this one begins with."""
        earlier = (each.blocks for each in self.asked if each.model == asked.model)
        prefixes = (blocks for blocks in earlier if json.dumps(blocks) == json.dumps(asked.blocks[: len(blocks)]))
        return max((sum(map(tokens_in, blocks)) for blocks in prefixes), default=0)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        path = self.path.partition("?")[0]
        if path not in ("/v1/models", "/v1beta/models"):
            return self.send_error(404)
        protocol = gemini if "v1beta" in path else messages if "anthropic-version" in self.headers else chat
        listed = protocol.listing(self.server.hosted.windows)
        if protocol is chat:
            listed["data"] += [{"id": name, "pricing": each} for name, each in self.server.hosted.prices.items()]
        return self._json(200, listed)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        is_gemini = path.startswith("/v1beta/models/") and path.endswith(":streamGenerateContent")
        if not (protocol := gemini if is_gemini else _PATHS.get(path)):
            return self.send_error(404)
        try:
            events = self.server.hosted.take(protocol, body, {k.lower(): v for k, v in self.headers.items()}, path)
        except Refusal as refusal:
            return self._json(refusal.status, protocol.error(refusal), **refusal.headers)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in filter(None, events):
            if callable(event):
                event(self._send)
            else:
                name = f"event: {event['type']}\n" if protocol in (messages, responses) else ""
                self._send(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
        return self.wfile.write(b"0\r\n\r\n")

    def _send(self, text):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))

    def _json(self, status, value, **headers):
        data = json.dumps(value).encode()
        self.send_response(status)
        for name, header in (headers | {"content_type": "application/json", "content_length": str(len(data))}).items():
            self.send_header(name.replace("_", "-"), header)
        self.end_headers()
        self.wfile.write(data)

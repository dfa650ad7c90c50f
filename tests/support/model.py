"""A scripted model behind a real HTTP server that speaks the chat completions protocol."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


@dataclass
class Raw:
    """A response as it goes on the wire. A chunk is JSON, a string such as "[DONE]", or a function to run first."""

    chunks: list = field(default_factory=list)
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def say(text, **extra):
    pieces = [delta(content=text[: len(text) // 2], **extra), delta(content=text[len(text) // 2 :])]
    return Raw([*pieces, delta("stop"), {"choices": [], "usage": USAGE}, "[DONE]"])


def calls(*wanted, **extra):
    """A reply with several tool calls, each a (name, arguments) pair. Like some providers, it reuses its ids."""
    pieces = [
        delta(tool_calls=[{"index": i, "id": f"call_{i}", "function": {"name": name, "arguments": json.dumps(given)}}])
        for i, (name, given) in enumerate(wanted)
    ]
    return Raw([delta(**extra), *pieces, delta("tool_calls"), {"choices": [], "usage": USAGE}, "[DONE]"])


def call(name, /, **arguments):
    return calls((name, arguments))


def sh(command, **arguments):
    return call("terminal", command=command, **arguments)


def refuse(status, message="no", **headers):
    return Raw(status=status, body={"error": {"message": message}}, headers=headers)


def echo_results(request):
    """Answer with the results of the last step's calls."""
    return say("\n".join(request.results) or "nothing")


class Request(dict):
    headers: dict
    size: int

    @property
    def messages(self):
        return self["messages"]

    @property
    def system(self):
        return self.messages[0]["content"]

    @property
    def user(self):
        """The text of the latest user message."""
        content = next(m["content"] for m in reversed(self.messages) if m["role"] == "user")
        return content if isinstance(content, str) else content[0]["text"]

    @property
    def step(self):
        """How many replies the model has given since the latest user message."""
        count = 0
        for message in reversed(self.messages):
            if message["role"] == "user":
                break
            count += message["role"] == "assistant"
        return count

    @property
    def results(self):
        """The results of the latest step's calls."""
        found = []
        for message in reversed(self.messages):
            if message["role"] != "tool":
                break
            found.insert(0, message["content"])
        return found

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.get("tools", [])]


def transcript_fault(messages):
    """What a strict provider would refuse, or None."""
    seen, expected = set(), []
    for message in messages:
        if message["role"] == "tool":
            if not expected or message["tool_call_id"] != expected.pop(0):
                return "a tool result does not follow its call"
            continue
        if expected:
            return "a call has no result"
        for each in message.get("tool_calls", []):
            if not each["id"] or each["id"] in seen:
                return "a call's id is missing or used twice"
            try:
                json.loads(each["function"]["arguments"])
            except (ValueError, TypeError):
                return "a call's arguments are not a JSON string"
            seen.add(each["id"])
            expected.append(each["id"])
    return "a call has no result" if expected else None


class ScriptedModel:
    """Set `respond` to a function of the Request, or use `script`. An invalid transcript gets a 400."""

    def __init__(self, host="127.0.0.1", strict=True):
        self.requests = []
        self.respond = lambda request: say("ok")
        self.strict = strict  # benchmarks switch off the checking and keeping of requests
        self._server = _Server((host, 0), _Handler)
        self._server.model = self
        self.url = f"http://{host}:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *steps):
        """One reply, or function of the Request, for each step of a turn. The last one repeats."""

        def respond(request):
            step = steps[min(request.step, len(steps) - 1)]
            return step(request) if callable(step) else step

        self.respond = respond

    def in_order(self, *replies):
        """One reply, or function of the Request, for each request as it arrives. The last one repeats."""
        left = list(replies)

        def respond(request):
            reply = left.pop(0) if len(left) > 1 else left[0]
            return reply(request) if callable(reply) else reply

        self.respond = respond

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def _whole(chunks):
    """A streamed reply as one completion, for a client that asked for no stream."""
    choices = [chunk["choices"][0] for chunk in chunks if isinstance(chunk, dict) and chunk["choices"]]
    made = [each | {"type": "function"} for choice in choices for each in choice["delta"].get("tool_calls", [])]
    text = "".join(choice["delta"].get("content", "") for choice in choices)
    message = {"role": "assistant", "content": text, "tool_calls": made or None}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": choices[-1]["finish_reason"]}],
        "usage": USAGE,
    }


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        if not self.path.endswith("/chat/completions"):
            return self.send_error(404)
        model, body = self.server.model, self.rfile.read(size := int(self.headers["content-length"]))
        if len(body) < size:
            raise ConnectionError("the worker died while it was asking")
        request = Request(json.loads(body))
        request.headers, request.size = {k.lower(): v for k, v in self.headers.items()}, len(body)
        fault = model.strict and transcript_fault(request.messages)
        if model.strict:
            model.requests.append(request)
        reply = refuse(400, f"invalid transcript: {fault}") if fault else model.respond(request)
        if reply.body is None and not request.get("stream"):
            reply = Raw(body=_whole(reply.chunks))
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("content-type", "text/event-stream" if reply.body is None else "application/json")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        pending = b"" if reply.body is None else json.dumps(reply.body).encode()
        for chunk in reply.chunks:
            if callable(chunk):
                self._send(pending)
                pending = b""
                chunk()
            else:
                pending += f"data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\n\n".encode()
        self._send(pending)
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, data):
        if data:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

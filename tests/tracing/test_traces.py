"""Traces, as a collector gets them. The receiver reads them with opentelemetry-proto's own types."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.model import call, refuse, say, sh
from tests.support.stack import until


class Receiver(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, self.headers["x-key"], self.headers["content-type"], body))
        if self.server.status == 200:
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.send_response(self.server.status)
        self.send_header("content-length", "0")
        self.end_headers()


@pytest.fixture
def collector():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    server.requests, server.spans, server.status = [], [], 200
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def sent(agent):
    agent.sql("UPDATE unsent_traces SET due_at = now()")
    agent.stack.reconcile()
    return not agent.sql("SELECT 1 FROM unsent_traces")


def test_a_turn_is_one_trace_across_sub_agents_a_restart_and_an_outage(agent, model, collector):
    def respond(request):
        if request.user.endswith("private child"):
            return [sh("touch begun; until [ -e go ]; do sleep 0.1; done; echo private"), say("private")][request.step]
        script = call("execute_code", code="import perdure_tools\nperdure_tools.todo()")
        return [call("delegate_task", goal="private child"), script, refuse(400, "Too bad")][request.step]

    model.respond = respond
    collector.status = 503
    agent.home.dotenv.write_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}\nOTEL_EXPORTER_OTLP_HEADERS=x-key=a%20b")
    turn = agent.submit("a private message")
    until((agent.workspace / "begun").exists)
    agent.stack.kill("worker")
    (agent.workspace / "go").touch()
    assert agent.wait(turn).status == "failed"
    agent.stack.reconcile()
    until(lambda: collector.requests)
    collector.status = 200
    until(lambda: sent(agent))

    spans = {span.span_id: span for span in collector.spans}
    assert len(spans) == len(collector.spans) and len({span.trace_id for span in collector.spans}) == 1

    def path(span):
        return f"{path(spans[span.parent_span_id])} > {span.name}" if span.parent_span_id else span.name

    child = "invoke_agent chat > execute_tool delegate_task > invoke_agent agent"
    assert sorted(map(path, collector.spans)) == [
        "invoke_agent chat",
        *["invoke_agent chat > chat scripted"] * 2,
        "invoke_agent chat > execute_tool delegate_task",
        child,
        *[f"{child} > chat scripted"] * 2,
        f"{child} > execute_tool terminal",
        "invoke_agent chat > execute_tool execute_code",
        "invoke_agent chat > execute_tool execute_code > execute_tool todo",
    ]
    [root] = [span for span in collector.spans if not span.parent_span_id]
    assert "Too bad" in root.status.message and attributes(root)["gen_ai.conversation.id"] == turn.session
    for span in collector.spans:
        assert root.start_time_unix_nano <= span.start_time_unix_nano < span.end_time_unix_nano
    asked = next(attributes(span) for span in collector.spans if span.name == "chat scripted")
    wanted = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100, "gen_ai.request.model": "scripted"}
    assert asked.items() >= wanted.items()
    assert {request[:3] for request in collector.requests} == {("/v1/traces", "a b", "application/x-protobuf")}
    assert not any(b"private" in request[3] for request in collector.requests)


def test_text_is_sent_only_on_request_and_nothing_without_an_endpoint(agent, model, collector):
    model.script(sh("echo output"), say("reply"))
    agent.run()
    assert not agent.sql("SELECT 1 FROM unsent_traces")
    agent.configure(telemetry={"endpoint": collector.url, "content": True})
    agent.run("message")
    until(lambda: sent(agent))
    found = {span.name: attributes(span) for span in collector.spans}
    [message] = json.loads(found["invoke_agent chat"]["gen_ai.input.messages"])
    assert message == {"role": "user", "parts": [{"type": "text", "content": "message"}]}
    assert found["execute_tool terminal"]["gen_ai.tool.call.result"] == "output\n" and len(collector.spans) == 4

"""Trials of the control service, the HTTP API and the tools, on a real stack."""

import json
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import httpx2

from benchmarks.trials import MB, PNG, Trial, limit
from perdure.core.errors import PerdureError, UsageError
from perdure.tools import registry
from tests.support.model import Raw, Request, calls, say
from tests.support.operations import operations
from tests.support.stack import Agent
from tests.support.workflows import start

NOISE = random.Random(1).randbytes(100_000).hex()  # Postgres cannot compress it into an index
# These would reach beyond this machine, or wait for news.
_ROUTES_LEFT_OUT = ("skill-hubs", "skills/install", "/backends", "/mcp", "/news", "/events")
_TOOLSETS_LEFT_OUT = ("web", "mcp")
_MCP_SERVER = """
import sys
from mcp.server import MCPServer
from mcp.server.mcpserver.tools import Tool
one = Tool.from_function(lambda: "a", name="a")
MCPServer("many", tools=[one.model_copy(update={"name": f"a{n}"}) for n in range(int(sys.argv[1]))]).run()
"""


def sample(schema: dict[str, Any], known: dict[str, str], name: str = "") -> Any:
    """A modest value that meets a schema."""
    schema = schema.get("anyOf", [schema])[0]
    if schema.get("type") == "object":
        return {each: sample(schema["properties"][each], known, each) for each in schema.get("required", [])}
    if schema.get("type") == "array":
        return [sample(schema.get("items", {}), known)]
    simple = {"integer": 1, "number": 1, "boolean": True}
    return schema["enum"][0] if "enum" in schema else simple.get(schema.get("type", ""), known.get(name, "a"))


def extremes(schema: dict[str, Any], known: dict[str, str], path: str = "") -> Iterator[tuple[str, Any]]:
    """Samples in which one field at a time is huge, each with that field's path."""
    schema = schema.get("anyOf", [schema])[0]
    if "properties" in schema:
        for name, field in schema["properties"].items():
            yield from ((at, sample(schema, known) | {name: v}) for at, v in extremes(field, known, f"{path}.{name}"))
    elif schema.get("type") == "array":
        yield from ((at, [value]) for at, value in extremes(schema.get("items", {}), known, path))
    elif schema.get("type") in ("integer", "number"):
        yield from ((path, value) for value in (10**30, -(10**30)))
    elif schema.get("type") == "string" and "enum" not in schema:
        yield path, NOISE


class Rig:
    def __init__(self, agent: Agent) -> None:
        self.agent, self.post = agent, partial(agent.client.request, "POST")

    def turn(self, text: str = "go", **options: Any) -> Any:
        self.agent.model.script(say("ok"))
        if (turn := self.agent.run(text, **options)).error:
            raise PerdureError(turn.error)
        return turn

    def to_the_end(self) -> Any:
        """The watch on the worker sets the time limit."""
        return self.agent.client.wait(self.agent.submit(profile={"risky": "deny", "attended": False}).turn, timeout=600)

    def results(self, *wanted: tuple[str, dict[str, Any]]) -> list[str]:
        self.agent.model.respond = lambda asked: (
            calls(*wanted) if len(asked.messages) == 2 and asked.user.startswith("go") else say("ok")
        )
        turn = self.to_the_end()
        sql = "SELECT output FROM tool_calls WHERE turn_id = %s AND parent_id IS NULL ORDER BY position"
        rows = self.agent.sql(sql, turn.turn)
        assert turn.status == "completed", turn.error
        return [row["output"] for row in rows]

    def tool(self, name: str, /, **arguments: Any) -> str:
        if (result := self.results((name, arguments))[0]).startswith("Error: "):
            raise UsageError(result)
        return result

    def on_file(self, name: str, size: int, start: bytes = b"") -> None:
        (self.agent.workspace / "file").write_bytes(start.ljust(size, b"a"))
        self.tool(name, path="file")

    def flood(self, command: str, notice: str) -> None:
        assert notice in self.tool("terminal", command=command)
        for output in self.agent.home.path.glob("sandboxes/*/commands/*/output"):
            output.unlink()

    def queue(self, count: int) -> None:
        self.agent.model.script(calls(("clarify", {"question": "?"})))
        first = self.agent.submit()
        try:
            for _ in range(count - 1):
                self.post("/v1/turns", {"text": "a", "session": first.session})
        finally:
            self.agent.sql("DELETE FROM turns WHERE session_id = %s AND number > 1", first.session)
            self.agent.client.stop(first.turn)

    def jobs(self, count: int) -> None:
        try:
            for _ in range(count):
                self.post("/v1/jobs", {"prompt": "a", "schedule": "@yearly", "paused": True})
        finally:
            self.agent.sql("DELETE FROM jobs")

    def delegate(self, count: int) -> None:
        self.tool("delegate_task", tasks=[{"goal": "child"}] * count)
        assert len(self.agent.sql("SELECT FROM turns WHERE text = 'child' AND status = 'completed'")) == count

    def look(self, times: int) -> None:
        sizes = []

        def respond(asked: Request) -> Raw:
            sizes.extend([asked.size] * bool(asked.tools))
            again = asked.tools and len(sizes) <= times
            return calls(("read_image", {"path": "file"})) if again else say("ok")

        (self.agent.workspace / "file").write_bytes(PNG.ljust(3_750_000, b"a"))
        self.agent.model.respond = respond
        assert self.to_the_end().reply == "ok" and len(sizes) > times and max(sizes) < 101 * MB

    def script(self, code: str) -> None:
        if "ToolError" in (output := self.tool("execute_code", code=f"import perdure_tools as t\n{code}")):
            raise UsageError(output.rpartition("ToolError")[2])

    def workflow(self, script: str, inputs: object = None) -> None:
        if error := self.agent.client.workflows.wait(start(self.agent, script, inputs)).error:
            raise UsageError(error)

    def offered(self, count: int) -> None:
        self.agent.configure(mcp={"many": {"command": sys.executable, "args": ["-c", _MCP_SERVER, str(count)]}})
        try:
            found = self.post("/v1/mcp/many/test", {})
        finally:
            del self.agent.settings["mcp"]
            self.agent.configure()
        assert found["ok"], found["error"]
        if len(found["tools"]) < count:
            raise UsageError(f"Only {len(found['tools'])} are offered.")

    def served(self, send: Callable[[httpx2.Client], httpx2.Response]) -> None:
        command, token = [sys.executable, "-m", "perdure", "serve", "--port", "0", "--json"], NOISE[:32]
        environment = self.agent.environment(PERDURE_SERVER_KEY=token)
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                url, headers = json.loads(server.stdout.readline())["url"], {"authorization": f"Bearer {token}"}
                with httpx2.Client(base_url=url, headers=headers, timeout=60) as client:
                    response = send(client)
            finally:
                server.terminate()
        if response.status_code in (413, 429):
            raise UsageError(response.json()["error"]["message"])
        assert response.status_code in (200, 401), response.text

    def sweep_route(self, method: str, path: str, schema: dict[str, Any], known: dict[str, str]) -> None:
        crashes = []
        for field, given in extremes(schema, known):
            body = given.pop("body", None)
            given = {name: value[:20_000] if value is NOISE else value for name, value in given.items()}
            try:
                self.agent.client.request(method, path.format(**given), body, query=given | {"wait": None})
            except PerdureError as error:
                crashes += [f"{field}{str(error).removeprefix('Perdure')[:40]}"] * (" failed with " in str(error))
            except httpx2.InvalidURL:
                continue
        assert not crashes, crashes

    def sweep_tool(self, name: str, schema: dict[str, Any]) -> None:
        (self.agent.workspace / "a").write_text("a\n")
        tried = list(extremes(schema, {"command": "true"}))
        results = self.results(*((name, given) for _, given in tried)) if tried else []
        crashes = [
            f"{field}: {said[:90]}" for (field, _), said in zip(tried, results, strict=True) if " failed with " in said
        ]
        assert not crashes, crashes


def limits(rig: Rig) -> Iterator[list[Trial]]:
    def images(count: int, size: int) -> None:
        rig.turn(images=[{"media_type": "image/png", "data": "A" * (size * 4 // 3)}] * count)

    def past(count: int) -> None:
        rig.post("/v1/sessions/import", {"messages": [{"session": "a", "role": "user", "content": "a"}] * count})

    def burst(count: int, client: httpx2.Client, **headers: str) -> httpx2.Response:
        """To a route that `serve` answers itself, since any other takes too long to reach the rate."""
        for _ in range(count):
            if (answer := client.get("/v1/models", headers=headers)).status_code == 429:
                break
        return answer

    rig.agent.configure(model={"context_window": 2_000_000})
    yield limit("a message, characters", MB, lambda n: rig.turn("a " * (n // 2)))
    yield limit("a message's images", 20, lambda n: images(n, 3))
    yield limit("a message's image, bytes", 15 * MB, lambda n: images(1, n), far=3)
    yield limit("instructions, characters", 200_000, lambda n: rig.turn(profile={"instructions": "a" * n}))
    yield limit("a set-up script, characters", 500_000, lambda n: rig.turn(profile={"setup": "#" * n}))
    yield limit("variables", 5000, lambda n: rig.turn(environment={f"LC_{each}": "a" for each in range(n)}))
    yield limit("a request, bytes", 64 * MB, lambda n: rig.post("/v1/search", {"queries": [], "a": "a" * (n - 30)}), 3)
    yield limit("a submission's key, characters", 400, lambda n: rig.turn(key=NOISE[:n]))
    yield limit("messages waiting", 1000, rig.queue)
    yield limit(
        "a job's prompt, characters",
        100_000,
        lambda n: rig.post("/v1/jobs", {"prompt": "a" * n, "schedule": "@yearly"}),
    )
    rig.agent.sql("DELETE FROM jobs")
    yield limit("jobs", 1000, rig.jobs)
    yield limit("a fact, characters", 20_000, lambda n: rig.post("/v1/memory", {"text": NOISE[:n]}))
    yield limit("queries at once", 1000, lambda n: rig.post("/v1/search", {"queries": ["a"] * n}))
    yield limit("messages in one import", 50_000, past)
    yield [Trial("a query of 10,000,000 characters", lambda: rig.post("/v1/search", {"queries": ["ab " * 3 * MB]}))]
    yield limit(
        "an API request, bytes",
        32 * MB,
        lambda n: rig.served(lambda c: c.post("/v1/search", content=b'{"queries": []}'.ljust(n))),
        3,
    )
    yield limit("strangers' requests a minute", 60, lambda n: rig.served(partial(burst, n, authorization="")))
    yield limit("the owner's requests a minute", 6000, lambda n: rig.served(partial(burst, n)))
    yield limit("an MCP server's tools", 2000, rig.offered)
    yield limit("a script's calls", 10_000, lambda n: rig.script(f"for _ in range({n}): t.todo()"))
    yield limit("sub-agents at once", 5000, rig.delegate)
    yield limit("a command, characters", 500_000, lambda n: rig.tool("terminal", command="#" * n))
    yield limit("code, characters", 500_000, lambda n: rig.tool("execute_code", code="#" * n))
    yield limit("a file to read, bytes", 20 * MB, partial(rig.on_file, "read_file"))
    yield limit(
        "a call's arguments, characters", 10 * MB, lambda n: rig.tool("write_file", path="b", content="a" * (n - 30)), 4
    )
    yield limit("an image to read, bytes", 3_750_000, partial(rig.on_file, "read_image", start=PNG), 5)
    yield limit("tasks on a list", 500, lambda n: rig.tool("todo", todos=[{"content": "a"}] * n))
    yield [
        Trial("images in the context, 300 MB", partial(rig.look, 60), ("taken",)),
        Trial("a command's output, 100 MB", partial(rig.flood, "yes | head -c 100000000", "all the output is in")),
        Trial("a command's output, endless", partial(rig.flood, "yes", "Killed after it wrote")),
        Trial(
            "a pattern that backtracks",
            lambda: rig.on_file("read_file", 100) or rig.tool("search_files", pattern="(a*)*b", path="file"),
        ),
    ]


def workflow_limits(rig: Rig) -> Iterator[list[Trial]]:
    gathered = "import asyncio\nawait asyncio.gather(*[sleep(0.01) for _ in range(inputs)])"
    yield limit("a workflow's script, characters", 200_000, lambda n: rig.workflow("#" * (n - 2) + "\n1"))
    yield limit("a workflow's inputs, characters", 5 * MB, lambda n: rig.workflow("1", "a" * (n - 2)))
    yield limit("a workflow's value, characters", 10 * MB, lambda n: rig.workflow("'a' * inputs", n - 2))
    yield limit("a workflow's value, items", MB, lambda n: rig.workflow("[0] * inputs", n - 1))
    yield limit("a workflow's open calls", 25_000, partial(rig.workflow, gathered))
    yield limit("a workflow's notifications", 500, partial(rig.workflow, "for n in range(inputs): await notify('a')"))
    yield limit(
        "a workflow's event, characters", 5 * MB, lambda n: rig.agent.client.workflows.signal("a", "a" * (n - 2))
    )
    yield [
        Trial("a workflow's endless loop", partial(rig.workflow, "while True: pass"), ("refused",)),
        Trial("a workflow's endless list", partial(rig.workflow, "a = []\nwhile True: a.append([1])"), ("refused",)),
    ]


def trials(agent: Agent) -> Iterator[Trial]:
    rig = Rig(agent)
    for pair in chain(limits(rig), workflow_limits(rig)):
        yield from pair
    for tool in registry.built_in().values():
        if tool.toolset not in _TOOLSETS_LEFT_OUT:
            yield Trial(f"huge arguments: {tool.name}", partial(rig.sweep_tool, tool.name, tool.parameters), ("taken",))
    turn = rig.turn()
    known = {"session": turn.session, "turn": turn.turn, "schedule": "@yearly", "platform": "telegram"}
    for route in sorted(operations(rig.agent.client.get("/v1/openapi.json")), key=lambda each: each.method == "DELETE"):
        if not any(part in route.path for part in _ROUTES_LEFT_OUT):
            attempt = partial(rig.sweep_route, route.method, route.path, route.arguments, known)
            yield Trial(f"huge fields: {route.method} {route.path}", attempt, ("taken",))

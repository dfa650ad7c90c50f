"""Users' tools and parsers run in child processes, where they harm nothing else."""

import shutil
import threading
from collections import Counter

import psutil
import pytest

from tests.support import bad_tools
from tests.support.model import call, echo_results, say
from tests.support.stack import is_gone, until

OWN = """
import enum, os, sys, time
from perdure.tools.custom import function_tool
from perdure.tools.tool import Result, ToolError, tool
from perdure.tools.builtin.files import read_bytes, read_file

calls = []
Colour = enum.StrEnum("Colour", "red")

class Refusal(ToolError): ...

@function_tool(read_only=True)
def count() -> int:
    calls.append(1)
    return len(calls)

@function_tool(read_only=True)
def odd(how: str) -> Result:
    print("with", os.environ.get("NOTHING", "sk-or-v1-" + "a1" * 32))
    if how == "exit":
        os._exit(3)
    if how == "refuse":
        raise Refusal("not today")
    return Result(Colour.red, details={"colour": Colour.red}) if how == "result" else {}[how]

@function_tool
def linger(log: str) -> str:
    open(log, "w").write(f"{os.getpid()}\\n")
    return str(sum(range(10**15)))

@tool("custom", "once")
async def shout(ctx, path: str) -> str:
    await ctx.require_approval(path, "is loud")
    await ctx.begin_once()
    ctx.notices.append(f"ran in {os.getpid()}")
    return (await read_bytes(ctx, path)).decode().upper()
"""


@pytest.fixture
def folder(agent):
    tools = agent.home.folder("tools")
    shutil.copy(bad_tools.__file__, tools)
    yield tools
    shutil.rmtree(tools)


def test_each_bad_tool_fails_alone_and_once_with_its_cause(agent, model, folder):
    log = agent.workspace / "starts"
    bad_ones_ended = threading.Event()

    def respond(request):
        name = request.user.split()[0]
        if name == "ordinary":
            bad_ones_ended.wait(120)
            return say("fine")
        return echo_results(request) if request.step else call(name, log=str(log), mark=request.user)

    model.respond = respond
    agent.configure(tools={"memory_mb": 300})
    worker = agent.stack.services["worker"]["pid"]
    ordinary = [agent.submit(f"ordinary {number}") for number in range(3)]
    texts = ["blocks", "crashes", "swells", *(f"hangs {number}" for number in range(6))]
    blocked, crashed, swollen, *hung = [agent.wait(turn).reply for turn in list(map(agent.submit, texts))]
    bad_ones_ended.set()

    assert blocked == "woke up"
    assert crashed == "Error: crashes crashed with SIGSEGV (Segmentation fault)."
    assert "swells used more than 300 MB of memory" in swollen and "tools.memory_mb" in swollen
    assert set(hung) == {"Error: hangs did not finish within 2 s, and was stopped."}
    assert {agent.wait(turn).reply for turn in ordinary} == {"fine"}
    assert sorted(log.read_text().splitlines()) == sorted(texts)
    assert set(Counter((request.user, request.step) for request in model.requests).values()) == {1}
    assert agent.stack.services["worker"]["pid"] == worker
    until(lambda: all(is_gone(int(pid)) for pid in (agent.workspace / "starts.pids").read_text().split()))


def test_a_file_that_crashes_as_it_loads_takes_only_its_own_tools(agent, folder):
    (folder / "own.py").write_text(OWN)
    (folder / "fatal.py").write_text("import ctypes\nctypes.string_at(0)")
    found, *counts = agent.use(call("find_tools", query="count"), call("count"), call("count"))
    assert "fatal.py crashed with SIGSEGV" in found and "built-in" not in found
    assert counts == ["1", "2"]  # a module keeps its state


def test_what_a_tool_raises_returns_and_prints_comes_back_plain(agent, folder):
    (folder / "own.py").write_text(OWN)
    results = agent.use(*(call("odd", how=how) for how in ("result", "refuse", "missing", "exit")))
    assert results == [
        "red",
        "Error: not today",
        "Error: odd failed with KeyError: 'missing'",
        "Error: odd ended its process with exit code 3.",
    ]
    logged = (agent.home.logs / "worker.log").read_text()
    assert "odd printed:\nwith " in logged and "a1a1" not in logged


def test_a_tool_with_a_context_runs_outside_the_worker_and_can_ask(agent, model, folder):
    (folder / "own.py").write_text(OWN)
    (agent.workspace / "note").write_text("hello")
    model.script(call("shout", path="note"), echo_results)
    turn = agent.submit()
    agent.client.approve(agent.approval()["id"])
    notice, text = agent.wait(turn).reply.splitlines()
    assert text == "HELLO"
    assert notice.startswith("[ran in") and notice != f"[ran in {agent.stack.services['worker']['pid']}]"


@pytest.mark.parametrize("end", ["stop", "kill the worker"])
def test_a_stuck_tool_does_not_outlive_its_call(agent, model, folder, end):
    (folder / "own.py").write_text(OWN)
    log = agent.workspace / "pid"
    model.script(call("linger", log=str(log)), echo_results)
    turn = agent.submit()
    pid = int(until(lambda: log.exists() and log.read_text()))
    if end == "stop":
        agent.client.stop(turn.turn)
    else:
        agent.stack.kill("worker")
        assert "outcome is unknown" in agent.wait(turn).reply
    until(lambda: is_gone(pid))


def test_a_syntax_tree_too_large_to_hold_gives_a_guess_and_leaves_the_worker_small(agent):
    line = "def f{0}(a, b): return [a + b, {{a: b}}, (a, b, {0})]\n"
    (agent.workspace / "big.py").write_text("".join(map(line.format, range(130_000))))
    worker = psutil.Process(agent.stack.services["worker"]["pid"])
    outline = agent.tool("code_outline", path="big.py")
    assert "used more than 700 MB" in outline and "1: def f0(a, b)" in outline
    assert worker.is_running() and worker.memory_info().rss < 700e6

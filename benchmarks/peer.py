"""Perdure beside Hermes Agent, on one scripted model in one run: python -m benchmarks.peer HERMES_VENV [--search]

HERMES_VENV is a virtual environment with `pip install hermes-agent==0.19.0`. Hermes gets its best case: look-ups off,
one certificate to parse, and a limit of 30 sub-agents. It can reach nothing but loopback.
Perdure has the defaults of a new home, and is confined only where a row says so. With --search, only search is
compared.
"""

import json
import re
import ssl
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil

from benchmarks import billing, search_latency
from benchmarks.rig import load, megabytes, percentile, processes, scratch_agent, take_a_new_homes_defaults
from tests.support.model import Raw, Request, call, echo_results, say, sh
from tests.support.stack import Agent, until

_ONLY_LOOPBACK = """
import sys
def guard(event, args):
    host = args[0] if event == "socket.getaddrinfo" else None
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    if host not in (None, "127.0.0.1", "localhost", "::1"):
        raise OSError("only loopback is allowed in this benchmark")
sys.addaudithook(guard)
"""
_HERMES_SEARCH = """
import json, sys, time
from hermes_state import SessionDB
given, db, times = json.load(sys.stdin), SessionDB(), []
for session in {m["session"] for m in given["messages"]}:
    db.create_session(session, "cli")
rows = [(m["session"], m["role"], m["content"], time.time()) for m in given["messages"]]
insert = "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)"
db._execute_write(lambda connection: connection.executemany(insert, rows))
for joint in (" ", " OR "):
    times.append([])
    for query in given["queries"]:
        started = time.perf_counter()
        found = db.search_messages(joint.join(query.split()), limit=10)
        times[-1].append(1000 * (time.perf_counter() - started))
assert found
print(json.dumps(times))
"""


def hermes_environment(agent: Agent) -> dict[str, str]:
    home = agent.workspace.parent / "hermes"
    (home / "cache").mkdir(parents=True)
    model = {"default": "scripted", "provider": "custom", "base_url": agent.model.url, "api_key": "dummy"}
    files = {
        "config.yaml": {
            "model": model | {"context_length": 200_000},
            "model_catalog": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "lsp": {"enabled": False, "install_strategy": "manual"},
            "updates": {"refresh_cua_driver": False},
            "delegation": {"max_concurrent_children": 30},
        },
        ".update_check": {"ts": time.time(), "behind": 0, "rev": None, "ver": "0.19.0"},
        "models_dev_cache.json": {"none": {"models": {}}},
        "cache/openrouter_model_metadata.json": {"none": {"context_length": 200_000}},
    }
    for name, content in files.items():
        (home / name).write_text(json.dumps(content))
    (home / "sitecustomize.py").write_text(_ONLY_LOOPBACK)
    bundle = Path(ssl.get_default_verify_paths().cafile).read_text()
    (home / "one.pem").write_text(re.search(r"-----BEGIN.*?-----END CERTIFICATE-----", bundle, re.S)[0])
    quiet = {"HERMES_DISABLE_LAZY_INSTALLS": "1", "TIRITH_ENABLED": "false", "AWS_EC2_METADATA_DISABLED": "true"}
    places = dict.fromkeys(("HOME", "HERMES_HOME", "PYTHONPATH"), str(home))
    return quiet | places | {"PATH": "/usr/bin:/bin", "SSL_CERT_FILE": str(home / "one.pem")}


def measure(agent: Agent, *runs: Callable[[str], str]) -> dict[str, list[float]]:
    """Each figure for each of `runs`. They take turns, since a machine's speed drifts."""
    marks: list[tuple[float, int]] = []

    def respond(request: Request) -> Raw:
        if not request.tools:
            return say("a title")
        text = request.user.splitlines()[-1]  # notes may stand before it
        if text.startswith("child"):
            time.sleep(0.5)
            return say("child's answer")
        marks.append((time.perf_counter(), request.size))
        if text.startswith("steps") and request.step < 21:
            return sh(f"echo {request.step}")
        if text.startswith("agents") and not request.step:
            return call("delegate_task", tasks=[{"goal": f"child {n}"} for n in range(30)])
        return say(f"finished {''.join(request.results).count('s answer')}")

    def compare(text: str, expected: str, times: int, figure: Callable[[float], float]) -> list[float]:
        def once(run: Callable[[str], str]) -> float:
            marks.clear()
            started = time.perf_counter()
            assert expected in (output := run(text)), output
            found = figure(1000 * (time.perf_counter() - started))
            until(lambda: not agent.sql("SELECT FROM turns WHERE finished_at IS NULL"))  # a review is in nobody's time
            return found

        rounds = [[once(run) for run in runs] for _ in range(times)]
        return [median(each) for each in zip(*rounds, strict=True)]

    def step(_: float) -> float:
        return 1000 * (marks[21][0] - marks[1][0]) / 20

    agent.model.respond = respond
    compare("warm up", "finished", 1, float)
    confined = compare("steps", "finished", 3, step)
    agent.configure(backends={"local": {"confine": False}})
    return {
        "run, no tool call (ms)": compare("hello", "finished", 5, float),
        "first request (bytes)": compare("hello", "finished", 1, lambda _: marks[0][1]),
        "one step (ms)": compare("steps", "finished", 7, step),
        "one step, confined (ms)": confined,
        "30 sub-agents (ms)": compare("agents", "finished 30", 3, lambda _: 1000 * (marks[1][0] - marks[0][0])),
    }


def billed_input(agent: Agent, perdure: Callable[[str], str], hermes: Callable[[str], str]) -> dict[str, list[float]]:
    """Over 20 steps that each print about 2.5 KB, in tokens at the plain price. Perdure takes Claude on OpenRouter."""
    requests: list[Request] = []

    def respond(request: Request) -> Raw:
        is_review = "private review" in request.user
        if not request.tools and not (is_review and "claude" in request["model"]):
            return say("{}")  # a title, or the review of an earlier turn
        requests.append(request)
        if is_review:
            return say("{}")
        steps = sum(message["role"] == "tool" for message in request.messages)
        if steps >= 20:
            return say("finished")
        reply = sh(f"seq -f 'step {steps:02}, line %02g: the quick brown fox jumps over the lazy dog' 40")
        reply.chunks[1]["choices"][0]["delta"]["tool_calls"][0]["id"] = f"call_{steps}"  # Hermes drops a repeated id
        return reply

    agent.model.respond = respond
    assert "finished" in hermes("count")
    theirs = billing.with_a_perfect_cache(requests[:21])
    requests.clear()
    before = agent.settings
    agent.configure(model={"provider": "openrouter", "name": "anthropic/claude-sonnet-5.6"})
    assert "finished" in perdure("count")
    until(lambda: len(requests) > 21 and not agent.sql("SELECT FROM turns WHERE finished_at IS NULL"))
    agent.settings = before
    agent.configure()
    assert len(requests) == 22, "the turn and its review"
    return {
        "billed input, 20 steps (tokens)": [billing.by_its_marks(requests[:21]), theirs],
        "the same, with Perdure's review": [billing.by_its_marks(requests), theirs],
    }


def alone(agent: Agent) -> None:
    """What has no counterpart in Hermes."""
    agent.stack.down()
    agent.model.script(say("ok"))
    started = time.perf_counter()
    agent.cli("run", "hello")
    print(f"run with the stack down: {time.perf_counter() - started:.1f} s")
    print(f"just after a turn: {megabytes(agent):.0f} MB")
    worker = psutil.Process(agent.stack.services["worker"]["pid"])
    until(lambda: time.sleep(2) or not worker.children(), timeout=300)  # the embedder's process ends when it is idle
    every: list[psutil.Process] = processes(agent)
    before = sum(sum(process.cpu_times()[:2]) for process in every)
    time.sleep(10)
    busy = sum(sum(process.cpu_times()[:2]) for process in every if process.is_running()) - before
    print(f"idle: {megabytes(agent):.0f} MB, {10 * busy:.1f}% of a core")
    agent.model.script(sh("touch begun; sleep 2"), echo_results)
    turn = agent.submit()
    until((agent.workspace / "begun").exists)
    time.sleep(1)
    started = time.perf_counter()
    agent.stack.kill("worker")
    agent.wait(turn)
    print(f"from a killed worker to the end of its turn: {time.perf_counter() - started:.1f} s")


def search(agent: Agent, ask_hermes: Callable[[str], str]) -> dict[str, list[float]]:
    agent.configure(embeddings={"enabled": False})
    search_latency.fill(agent, 0, 100_000)
    given = json.dumps({"messages": list(search_latency.messages(0, 100_000)), "queries": search_latency.QUERIES})
    every_word, any_word = (percentile(times, 0.95) for times in json.loads(ask_hermes(given)))
    by_words = percentile(search_latency.measure(agent), 0.95)
    search_latency.add_meaning(agent)
    fused = percentile(search_latency.measure(agent), 0.95)
    return {
        "search p95, Hermes needing every word (ms)": [fused, every_word],
        "search p95, Hermes with OR (ms)": [fused, any_word],
        "search p95, by words alone (ms)": [by_words, every_word],
    }


def show(figures: dict[str, list[float]]) -> None:
    for name, (ours, theirs) in figures.items():
        print(f"{name:<44}{ours:>9.1f}{theirs:>9.1f}  {ours / theirs:.2f}", flush=True)


def main(venv: Path, only_search: bool) -> None:
    with scratch_agent() as agent:
        take_a_new_homes_defaults(agent)
        options = {"env": hermes_environment(agent), "cwd": agent.workspace, "text": True}
        runs = (
            lambda text: agent.cli("run", text).stdout,
            lambda text: subprocess.check_output([venv / "bin/hermes", "-z", text], input="", **options),
        )
        print(f"{'':<44}{'Perdure':>9}{'Hermes':>9}  ratio ({load()})")
        if not only_search:
            show(measure(agent, *runs))
            show(billed_input(agent, *runs))
            alone(agent)
        program = [venv / "bin/python", "-c", _HERMES_SEARCH]
        show(search(agent, lambda given: subprocess.check_output(program, input=given, **options)))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), only_search="--search" in sys.argv)

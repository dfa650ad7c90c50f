"""What one piece of work costs the others: python -m benchmarks.isolation"""

import shutil
import statistics
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from benchmarks.rig import load, scratch_agent
from tests.backends.hosts import SshServer
from tests.support import bad_tools
from tests.support.model import Raw, Request, call, echo_results, say, sh
from tests.support.stack import Agent, until

_ORDINARY = 20
_CALL_SECONDS = 3
_SLEEPERS = 32
_TRIES = 7


def beside(agent: Agent, tool: str) -> float:
    """The seconds that ordinary turns take beside one of the bad tools, or beside none."""
    calls: Counter[tuple[str, int]] = Counter()

    def respond(request: Request) -> Raw:
        calls[request.user, request.step] += 1
        if request.user == tool:
            return echo_results(request) if request.step else call(tool, log=str(agent.workspace / "log"), mark=tool)
        time.sleep(_CALL_SECONDS)
        return echo_results(request) if request.step else sh("echo hello")

    agent.model.respond = respond
    started = time.perf_counter()
    ordinary = [agent.submit(f"m{number}") for number in range(_ORDINARY)]
    bad = agent.submit(tool) if tool else None
    answered = sum(agent.wait(turn).reply == "hello\n" for turn in ordinary)
    took = time.perf_counter() - started
    outcome = agent.wait(bad).reply if bad else ""
    repeated = calls.total() - len(calls)
    print(f"{tool or 'no bad tool'}: {answered} answered in {took:.1f} s, {repeated} calls repeated. {outcome}")
    return took


def replacement(agent: Agent) -> float:
    """From the kill of a worker in a model call until that call is made again."""
    asked = []
    is_killed = threading.Event()

    def respond(_: Request) -> Raw:
        asked.append(time.perf_counter())
        is_killed.wait()
        return say("done")

    agent.model.respond = respond
    turn = agent.submit()
    until(lambda: asked)
    time.sleep(1.1)  # just after a heartbeat, which is the worst moment
    killed = time.perf_counter()
    agent.stack.kill("worker")
    is_killed.set()
    agent.wait(turn)
    time.sleep(10)  # or the supervisor would take it for a worker that keeps failing
    return asked[1] - killed


def echo_over_ssh(agent: Agent) -> float:
    times = []
    for _ in range(_TRIES):
        started = time.perf_counter()
        assert agent.run("echo", backend="far").reply == "hello\n"
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def remote(agent: Agent, server: SshServer) -> None:
    commands = {"echo": "echo hello", "sleep": "echo >> asleep; sleep 600"}
    agent.model.respond = lambda request: echo_results(request) if request.step else sh(commands[request.user])
    agent.configure(backends={"far": server.settings})
    alone = echo_over_ssh(agent)
    sleepers = [agent.submit("sleep", backend="far") for _ in range(_SLEEPERS)]
    asleep = server.home / "asleep"
    until(lambda: asleep.exists() and len(asleep.read_text()) == _SLEEPERS)
    crowded = echo_over_ssh(agent)
    for turn in sleepers:
        agent.client.stop(turn.turn)
    print(
        f"a turn with `echo` over SSH: {alone:.2f} s alone and {crowded:.2f} s beside {_SLEEPERS} sleeping commands, "
        f"{crowded / alone:.2f} times"
    )


def main() -> None:
    with scratch_agent() as agent, tempfile.TemporaryDirectory() as folder:
        shutil.copy(bad_tools.__file__, agent.home.folder("tools"))
        agent.run()
        undisturbed = beside(agent, "")
        slowest = max(beside(agent, tool) for tool in ("blocks", "crashes", "hangs", "swells"))
        print(f"beside a bad tool they take at most {slowest / undisturbed:.2f} times as long")

        delays = [replacement(agent) for _ in range(5)]
        print(
            f"a killed worker's call is made again after {statistics.median(delays):.1f} s, at most {max(delays):.1f}"
        )

        server = SshServer(Path(folder))
        try:
            remote(agent, server)
        finally:
            server.stop()
    print(load())


if __name__ == "__main__":
    main()

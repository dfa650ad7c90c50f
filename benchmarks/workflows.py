"""Scripts at scale: python -m benchmarks.workflows [SMALL]

SMALL sub-agents from one script, then ten times as many with the worker killed half-way and a chat meanwhile. Then
SMALL sleeping scripts. Each sub-agent makes one model call of 0.5 s.
"""

import sys
import time
from collections import Counter

from benchmarks.rig import load, megabytes, processes, scratch_agent
from tests.support.model import Raw, Request, say
from tests.support.stack import Agent, until
from tests.support.workflows import start

FAN_OUT = "import asyncio\nawait asyncio.gather(*[agent(str(n)) for n in range(inputs)])"
_SETTLING_SECONDS = 8
_MEASURED_SECONDS = 20


def fan_out(agent: Agent, count: int, kill: bool = False) -> float:
    asked: Counter[str] = Counter()

    def respond(request: Request) -> Raw:
        if request.user != "go":
            asked[request.user] += 1
            time.sleep(0.5)
        return say(f"answer-{request.user}")

    agent.model.respond = respond
    started = time.perf_counter()
    workflow = start(agent, FAN_OUT, count)
    peak = 0.0
    while not (found := agent.client.workflows.wait(workflow, 2)).ended:
        peak = max(peak, megabytes(agent))
        if kill and len(asked) >= count // 2:
            kill = False
            sent = time.perf_counter()
            assert agent.run().reply == "answer-go"
            print(f"a chat meanwhile: {time.perf_counter() - sent:.1f} s", flush=True)
            agent.stack.kill("worker")
    assert found.result == [f"answer-{n}" for n in range(count)], found.error
    seconds = time.perf_counter() - started
    print(f"{count} sub-agents: {seconds:.1f} s, {peak:.0f} MB, {asked.total() - count} calls repeated", flush=True)
    return seconds


def share_of_a_core(agent: Agent) -> float:
    def used() -> float:
        return sum(sum(each.cpu_times()[:4]) for each in processes(agent))

    time.sleep(_SETTLING_SECONDS)
    before = used()
    time.sleep(_MEASURED_SECONDS)
    return (used() - before) / _MEASURED_SECONDS


def main(small: int) -> None:
    with scratch_agent() as agent:
        fan_out(agent, 5)
        few = fan_out(agent, small)
        many = fan_out(agent, 10 * small, kill=True)
        print(f"ten times as many take {many / few:.1f} times as long; every answer came once ({load()})", flush=True)
    with scratch_agent() as agent:
        idle = share_of_a_core(agent)
        for _ in range(small):
            start(agent, "await sleep('3 weeks')")
        until(lambda: not agent.sql("SELECT 1 FROM turns WHERE status <> 'waiting' LIMIT 1"), 600)
        sleeping = share_of_a_core(agent)
        print(
            f"{small} sleeping scripts: {sleeping:.1%} of a core and {megabytes(agent):.0f} MB; with none, {idle:.1%}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)

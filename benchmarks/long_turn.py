"""A turn of 2,000 steps, and how soon a stop reaches a command: python -m benchmarks.long_turn [STEPS]"""

import asyncio
import sys
import time
import timeit
from functools import partial
from itertools import pairwise
from statistics import mean, median

import httpx2
import psutil

from benchmarks.rig import load, scratch_agent, take_a_new_homes_defaults
from tests.support.model import Raw, Request, say, sh
from tests.support.stack import Agent, until


async def history_lengths(agent: Agent, turn: str) -> list[int]:
    temporal = await agent.stack.temporal()
    return [run.history_length async for run in temporal.list_workflows(f"WorkflowId = 'turn-{turn}'")]


def bare_request(agent: Agent, request: Request) -> float:
    """Milliseconds to encode it, send it and have the scripted model read it."""
    with httpx2.Client() as client:
        post = partial(client.post, f"{agent.model.url}/chat/completions", json=request)
        return 1000 * median(timeit.repeat(post, number=1, repeat=21))


def long_turn(agent: Agent, steps: int) -> None:
    asked: list[float] = []

    kept: list[Request] = []

    def respond(request: Request) -> Raw:
        if not request.tools:
            return say("{}")
        asked.append(time.perf_counter())
        if len(asked) in (steps // 20, steps):
            kept.append(request)
        return sh(f"echo {len(asked)}") if len(asked) <= steps else say("done")

    agent.model.respond = respond
    turn = agent.client.run("go", directory=str(agent.workspace))
    assert turn.reply == "done", turn.error
    gaps = [1000 * (later - earlier) for earlier, later in pairwise(asked)]
    first, last = mean(gaps[: steps // 20]), mean(gaps[-steps // 20 :])
    lengths = asyncio.run(history_lengths(agent, turn.turn))
    print(f"{steps} steps: {first:.0f} ms in the first twentieth, {last:.0f} ms in the last, ratio {last / first:.2f}")
    agent.model.script(say("ok"))
    for request in kept:
        print(f"a bare request of {request.size:,} bytes takes {bare_request(agent, request):.1f} ms")
    print(f"{len(lengths)} workflow runs, the longest history {max(lengths)} events")


def stop_time(agent: Agent) -> float:
    marker = agent.workspace / "pid"
    marker.unlink(missing_ok=True)
    agent.model.script(sh("sleep 60 & echo $! > pid; wait"))
    turn = agent.submit()
    command = psutil.Process(int(until(lambda: marker.exists() and marker.read_text())))
    time.sleep(1.5)  # past the local activity, as a long command is
    started = time.perf_counter()
    agent.client.request("POST", f"/v1/turns/{turn.turn}/stop")
    try:
        while command.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.002)
    except psutil.NoSuchProcess:
        pass
    return 1000 * (time.perf_counter() - started)


def main(steps: int) -> None:
    with scratch_agent() as agent:
        take_a_new_homes_defaults(agent)
        agent.configure(backends={"local": {"confine": False}})
        long_turn(agent, steps)
        times = [stop_time(agent) for _ in range(10)]
        print(f"a stop takes {median(times):.0f} ms (median of 10), at worst {max(times):.0f} ms ({load()})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)

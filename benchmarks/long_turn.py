"""A turn of 2,000 steps, and how soon a stop reaches a command: python -m benchmarks.long_turn [STEPS]"""

import asyncio
import sys
import time
from itertools import pairwise
from statistics import mean, median

import psutil

from benchmarks.rig import load, scratch_agent
from tests.support.model import say, sh
from tests.support.stack import Agent, until


async def history_lengths(agent: Agent, turn: str) -> list[int]:
    temporal = await agent.stack.temporal()
    return [run.history_length async for run in temporal.list_workflows(f"WorkflowId = 'turn-{turn}'")]


def long_turn(agent: Agent, steps: int) -> None:
    asked: list[float] = []

    def respond(_: object) -> object:
        asked.append(time.perf_counter())
        return sh(f"echo {len(asked)}") if len(asked) <= steps else say("done")

    agent.model.respond = respond
    turn = agent.client.run("go", directory=str(agent.workspace))
    assert turn.reply == "done", turn.error
    gaps = [1000 * (later - earlier) for earlier, later in pairwise(asked)]
    first, last = mean(gaps[: steps // 20]), mean(gaps[-steps // 20 :])
    lengths = asyncio.run(history_lengths(agent, turn.turn))
    print(f"{steps} steps: {first:.0f} ms in the first twentieth, {last:.0f} ms in the last, ratio {last / first:.2f}")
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
        long_turn(agent, steps)
        times = [stop_time(agent) for _ in range(10)]
        print(f"a stop takes {median(times):.0f} ms (median of 10), at worst {max(times):.0f} ms ({load()})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)

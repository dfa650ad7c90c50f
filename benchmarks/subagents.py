"""100 and 1,000 sub-agents, then 1,000 with the worker killed half-way: python -m benchmarks.subagents [SMALL]

Each sub-agent makes one model call of 0.5 s.
"""

import re
import sys
import time
from collections import Counter

from benchmarks.rig import load, megabytes, scratch_agent
from tests.support.model import Raw, Request, call, say
from tests.support.stack import Agent


def fan_out(agent: Agent, count: int, kill: bool = False) -> tuple[float, float, int]:
    """Seconds, the stack's peak megabytes, and the model calls that were repeated."""
    asked: Counter[str] = Counter()

    def respond(request: Request) -> Raw:
        if request.user != "go":
            asked[request.user] += 1
            time.sleep(0.5)
            return say(f"answer-{request.user}")
        return (
            say(request.results[0])
            if request.step
            else call("delegate_task", tasks=[{"goal": str(n)} for n in range(count)])
        )

    agent.model.respond = respond
    started, turn, peak = time.perf_counter(), agent.submit(), 0.0
    while not (turn := agent.client.wait(turn.turn, timeout=2)).ended:
        peak = max(peak, megabytes(agent))
        if kill and len(asked) >= count // 2:
            kill = False
            agent.stack.kill("worker")
    assert re.findall(r"answer-(\d+)", turn.reply or "") == [str(n) for n in range(count)], turn.error
    return time.perf_counter() - started, peak, asked.total() - count


def main(small: int) -> None:
    with scratch_agent() as agent:
        fan_out(agent, 5)
        seconds = []
        for count, kill in ((small, False), (10 * small, False), (10 * small, True)):
            took, peak, repeated = fan_out(agent, count, kill)
            seconds.append(took)
            print(
                f"{count} sub-agents{', worker killed' * kill}: {took:.1f} s, {peak:.0f} MB, {repeated} calls repeated",
                flush=True,
            )
        print(f"ten times as many take {seconds[1] / seconds[0]:.1f} times as long; every answer came once ({load()})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)

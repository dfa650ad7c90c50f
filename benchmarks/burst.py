"""Bursts, queues and waiting turns, through the client: python -m benchmarks.burst [SMALL]

Each message of a burst takes two model calls of 3 s and a command.
"""

import asyncio
import random
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import psutil

from benchmarks.rig import load, megabytes, processes, scratch_agent
from perdure import Client
from tests.support.model import Raw, Request, call, echo_results, say, sh
from tests.support.stack import Agent, until

_CALL_SECONDS = 3
_IDLE_SECONDS = 60
_RESUMED = 20


@dataclass
class Burst:
    seconds: float
    calls: int
    answered: int
    megabytes: float
    others_waits: list[float]  # from another owner's message to its first model call


def burst(agent: Agent, count: int) -> Burst:
    calls: Counter[str] = Counter()
    first_called: dict[str, float] = {}
    waits = []
    peaks = []
    is_over = threading.Event()

    def respond(request: Request) -> Raw:
        if request.user.startswith("other"):
            first_called[request.user] = time.perf_counter()
            return say("hello")
        calls[request.user] += 1
        time.sleep(_CALL_SECONDS)
        return echo_results(request) if request.step else sh(f"echo {request.user}")

    def as_another_owner() -> None:
        other = agent.for_owner("another")
        while not is_over.wait(5 if waits else 0.5):
            text = f"other {len(waits)}"
            sent = time.perf_counter()
            other.run(text)
            waits.append(first_called[text] - sent)
            peaks.append(megabytes(agent))
        other.client.close()

    async def send_all() -> list[str | None]:
        async with Client(agent.home.path) as client:
            sending = (client.run(f"m{number}", directory=str(agent.workspace)) for number in range(count))
            return [turn.reply for turn in await asyncio.gather(*sending)]

    agent.model.respond = respond
    beside = threading.Thread(target=as_another_owner)
    beside.start()
    started = time.perf_counter()
    replies = asyncio.run(send_all())
    took = time.perf_counter() - started
    is_over.set()
    beside.join()
    answered = sum(reply == f"m{number}\n" for number, reply in enumerate(replies))
    return Burst(took, calls.total(), answered, max(peaks), waits)


def share_of_a_core(agent: Agent) -> float:
    def spent() -> float:
        total = 0.0
        for process in processes(agent):
            with suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])
        return total

    before = spent()
    time.sleep(_IDLE_SECONDS)
    return (spent() - before) / _IDLE_SECONDS


def waiting(agent: Agent, count: int) -> None:
    resumed: dict[str, float] = {}

    def respond(request: Request) -> Raw:
        if not request.step:
            return call("clarify", question=request.user)
        resumed[request.user] = time.perf_counter()
        return say("thanks")

    idle = share_of_a_core(agent)
    agent.model.respond = respond
    for number in range(count):
        agent.submit(f"q{number}")
    until(lambda: time.sleep(1) or len(agent.client.approvals.list()) == count, 900)
    time.sleep(10)
    share = share_of_a_core(agent)
    delays = []
    for question in random.Random(1).sample(agent.client.approvals.list(), _RESUMED):
        sent = time.perf_counter()
        agent.client.answer(question.id, "yes")
        agent.client.wait(question.turn)
        delays.append(resumed[question.subject] - sent)
    print(f"{count} waiting turns: {share:.1%} of a core, against {idle:.1%} when idle; {megabytes(agent):.0f} MB")
    print(f"the slowest of {_RESUMED} reached its next model call {max(delays):.2f} s after the answer")


def main(small: int) -> None:
    with scratch_agent() as agent:
        burst(agent, 3)
        seconds = []
        for count in (small, 10 * small):
            found = burst(agent, count)
            seconds.append(found.seconds)
            print(
                f"{count} messages: {found.seconds:.1f} s, {found.calls} model calls, {found.answered} answered, "
                f"{found.megabytes:.0f} MB; another owner's {len(found.others_waits)} messages reached the model in "
                f"at most {max(found.others_waits):.2f} s",
                flush=True,
            )
        print(f"ten times as many take {seconds[1] / seconds[0]:.1f} times as long ({load()})", flush=True)
    with scratch_agent() as agent:
        waiting(agent, 10 * small)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)

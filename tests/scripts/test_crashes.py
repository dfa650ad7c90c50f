"""Generated scripts on a real stack, with a crash after each of their calls."""

import itertools
import random

from tests.support.model import refuse, say
from tests.support.stack import until
from tests.support.workflows import start

SCRIPTS = 6
# After each call the script waits at a gate, so that the test can crash something before it goes on.
PRELUDE = """import asyncio
async def gated(call):
    try:
        return await call
    finally:
        await wait_for("gate")
async def main(seen):
"""
CALLS = [
    "agent(inputs + ' {n} ' + str(len(str(seen))))",
    "agent(inputs + ' {n} fail')",
    "tool('terminal', command='echo {n} | tee -a ' + inputs)",
    "notify('{n}')",
    "sleep(0.1)",
]


def indented(lines):
    return [f"    {line}" for line in lines]


def block(draw, numbers, depth):
    """Lines that make at most 2 ** depth calls one after another."""
    if not depth:
        call = draw.choice(CALLS).format(n=next(numbers))
        return ["try:", f"    seen.append(await gated({call}))", "except RuntimeError:", "    seen.append('failed')"]
    one = block(draw, numbers, depth - 1)
    other = block(draw, numbers, depth - 1)
    branches = ["async def one(seen):", *indented([*one, "return seen"])]
    branches += ["async def other(seen):", *indented([*other, "return seen"])]
    return draw.choice(
        [
            [*one, *other],
            ["for _ in range(2):", *indented(one)],
            ["if 'failed' in seen:", *indented(one), "else:", *indented(other)],
            [*branches, "seen.append(await asyncio.gather(one([]), other([])))"],
        ]
    )


def generated(seed):
    lines = [*block(random.Random(seed), itertools.count(), 2), "return seen"]
    return PRELUDE + "\n".join(indented(lines)) + "\nawait main([])"


def course(agent, name, crash):
    """Each script's result and effects."""
    workflows = [start(agent, generated(seed), f"{name}{seed}") for seed in range(SCRIPTS)]

    def at_rest():
        found = [agent.client.workflows.get(each) for each in workflows]
        is_gated = [each.waits and {call.function for call in each.waits} == {"wait_for"} for each in found]
        is_busy = any(each.counts.get("queued") or each.status == "running" for each in found)
        return not is_busy and all(each.ended or gated for each, gated in zip(found, is_gated, strict=True)) and found

    found = until(at_rest)
    while not all(each.ended for each in found):
        crash()
        gates = [(each.workflow, call.number) for each in found for call in each.waits]
        for workflow, _ in gates:
            agent.client.workflows.signal("gate", workflow=workflow)
        until(lambda gates=gates: not set(gates) & open_calls(agent, workflows))
        found = until(at_rest)

    logs = [agent.workspace / f"{name}{seed}" for seed in range(SCRIPTS)]
    return {
        "results": [(each.error, each.result) for each in found],
        "notices": [sorted(each.notices) for each in found],
        "commands": [sorted(log.read_text().split()) if log.exists() else [] for log in logs],
        "goals": sorted(goal.removeprefix(name) for goal in map(goal_of, agent.model.requests) if name in goal),
    }


def open_calls(agent, workflows):
    return {(each, call.number) for each in workflows for call in agent.client.workflows.get(each).waits}


def goal_of(request):
    return request.user.splitlines()[-1]


def test_a_crash_after_every_call_changes_neither_results_nor_effects(agent, erase_temporal):
    agent.model.respond = lambda request: refuse(400) if "fail" in goal_of(request) else say(goal_of(request)[5:])

    faults = [
        lambda: agent.stack.kill("worker"),
        erase_temporal,
        lambda: agent.stack.kill("postgres", "worker"),
    ]
    crashes = []

    def crash():
        crashes.append(faults[len(crashes) % len(faults)]())
        agent.stack.up()

    calm = course(agent, "quiet", lambda: None)
    assert course(agent, "shaky", crash) == calm
    assert len(crashes) >= len(faults) and not any(error for error, _ in calm["results"])
    assert calm["goals"] and any(calm["commands"]) and any(calm["notices"])

"""What a checkpoint and the confinement add to a turn: python -m benchmarks.checkpoints [FILES]"""

import statistics
import sys
import time

from benchmarks.rig import load, scratch_agent
from tests.support.model import echo_results, sh
from tests.support.stack import Agent

_TRIES = 15
_CHANGE = "date +%N > 0/0.py"


def one_turn(agent: Agent, backend: str, recorded: bool, steps: int = 1) -> float:
    agent.configure(checkpoints={"enabled": recorded})
    agent.model.script(*(sh(f"{_CHANGE}; echo {step}") for step in range(steps)), echo_results)
    started = time.perf_counter()
    turn = agent.run(backend=backend)
    seconds = time.perf_counter() - started
    assert turn.reply == f"{steps - 1}\n"
    assert agent.client.sessions.diff(turn.session).files == (["0/0.py"] if recorded else [])
    return seconds


def main(files: int = 10_000) -> None:
    with scratch_agent() as agent:
        agent.configure(backends={"confined": {"kind": "local", "confine": True}})
        for number in range(files):
            folder = agent.workspace / str(number % 500)
            folder.mkdir(exist_ok=True)
            (folder / f"{number}.py").write_text(f"value = {number}\n" * 200)
        one_turn(agent, "local", False)
        print(f"the first turn on {files:,} files takes {one_turn(agent, 'local', True):.1f} s")

        pairs = [(one_turn(agent, "local", False), one_turn(agent, "local", True)) for _ in range(_TRIES)]
        without, recorded = map(statistics.median, zip(*pairs, strict=True))
        print(
            f"a turn that changes one: {without * 1000:.0f} ms, and {recorded * 1000:.0f} ms with its checkpoint: "
            f"{(recorded - without) * 1000:.0f} ms more, {recorded / without:.2f} times"
        )
        pairs = [(one_turn(agent, "local", False, 20), one_turn(agent, "confined", False, 20)) for _ in range(5)]
        plain, confined = map(statistics.median, zip(*pairs, strict=True))
        print(f"20 steps: {plain:.2f} s, and {confined:.2f} s confined: {confined / plain:.2f} times ({load()})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Mixed work under faults: python -m benchmarks.chaos [ROUNDS] [SEED] [STACKS]

A round is 250 faults on a new stack, with the next seed. Restarts cost processor time, and two stacks fill two cores.
"""

import shutil
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from benchmarks.rig import scratch_agent
from tests.chaos import checker
from tests.chaos.harness import Chaos


def one_round(seed: int) -> tuple[Counter[str], Counter[str], Counter[str], list[str]]:
    with scratch_agent() as agent, closing((chaos := Chaos(agent, seed)).work) as work:

        def report() -> None:
            print(f"seed {seed}: {chaos.hits.total()} faults, {len(work.accepted)} messages", file=sys.stderr)

        try:
            violations = chaos.run(chaos.faults.weights, report)
        except Exception as error:  # the other stacks' results are still wanted
            traceback.print_exc()
            violations = [f"ended early with {error!r:.300}"]
        if violations:
            kept = shutil.copytree(agent.home.logs, tempfile.mkdtemp(prefix="chaos-"), dirs_exist_ok=True)
            violations = [f"seed {seed}: {each}" for each in (*violations, f"its logs are in {kept}")]
        copies = sum(count - 1 for count in checker.shown(work).values())
        print(f"seed {seed}: at most {chaos.backlog} turns were unfinished when a fault came")
        print("\n".join(violations) or f"seed {seed}: no violation", flush=True)
        figures = {
            "answers that reached the chat a second time": copies,
            "different model calls": len(work.calls),
            "model calls made again": checker.repeats(work),
        }
        return chaos.hits, Counter(work.accepted.values()), Counter(figures), violations


def main(rounds: int = 12, seed: int = 1, stacks: int = 2) -> int:
    with ProcessPoolExecutor(stacks) as pool:
        runs = pool.map(one_round, range(seed, seed + rounds))
        hits, accepted, figures, found = zip(*runs, strict=True)
    for label, counts in (("faults that met work in flight", hits), ("messages", accepted)):
        print(f"{sum(counts, Counter()).total()} {label}: {dict(sum(counts, Counter()))}")
    for label in figures[0]:
        print(f"{label}: {sum(each[label] for each in figures)}")
    print("\n".join(each for violations in found for each in violations) or "no violation")
    return int(any(found))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:4])))

"""Mixed work under faults: python -m benchmarks.chaos [FAULTS] [SEED]. A fault takes a few seconds."""

import sys
from collections import Counter

from benchmarks.rig import scratch_agent
from tests.chaos.harness import Chaos


def main(faults: int = 1000, seed: int = 1) -> int:
    with scratch_agent() as agent:
        chaos = Chaos(agent, seed)
        chaos.run(faults)
        violations = chaos.violations()
    print(f"faults that met work in flight: {dict(chaos.hits)}\nmessages: {dict(Counter(chaos.accepted.values()))}")
    print("\n".join(violations) or "no violation")
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3])))

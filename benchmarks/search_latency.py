"""Search latency at 100,000 messages and at ten times that: python -m benchmarks.search_latency [SMALL]

Messages are 8 to 30 words drawn from 50,000 by Zipf's law. Queries have one to four words, each taken evenly from the
logarithm of its rank, so that the commonest words and the rarest are mixed. Times include the trip through the client.
"""

import random
import sys
import time
from collections.abc import Iterator
from itertools import accumulate

from benchmarks.rig import load, percentile, scratch_agent
from tests.support.embeddings import real_model
from tests.support.stack import Agent, until

_REALLY_EMBEDDED = 2000
_random = random.Random(7)
WORDS = [
    "".join(_random.choices("bcdfgklmnprtvz", k=1)[0] + _random.choice("aiou") for _ in range(4)) for _ in range(50_000)
]
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
QUERIES = [
    " ".join(WORDS[int(len(WORDS) ** _random.random()) - 1] for _ in range(_random.randint(1, 4))) for _ in range(300)
]


def messages(start: int, end: int) -> Iterator[dict[str, str]]:
    for number in range(start, end):
        draw = random.Random(number)
        text = " ".join(draw.choices(WORDS, cum_weights=_WEIGHTS, k=draw.randint(8, 30)))
        yield {
            "session": f"s{number // 50}",
            "id": str(number),
            "role": ("user", "assistant")[number % 2],
            "content": text,
        }


def fill(agent: Agent, start: int, end: int) -> None:
    for at in range(start, end, 5000):
        agent.client.request("POST", "/v1/sessions/import", {"messages": list(messages(at, min(end, at + 5000)))})
    until(lambda: time.sleep(1) or not agent.sql("SELECT 1 FROM search_backlog LIMIT 1"), timeout=7200)
    agent.sql("VACUUM ANALYZE")


def add_meaning(agent: Agent) -> None:
    """The real model embeds the first messages and every query. The rest get copies, which cost the same to scan."""
    agent.configure(embeddings=real_model())
    while agent.sql("SELECT count(signs) FROM vectors")[0]["count"] < _REALLY_EMBEDDED:
        agent.client.search.index(messages=True)
    agent.sql(
        """WITH made AS (SELECT row_number() OVER () - 1 AS n, signs, vector FROM vectors WHERE signs IS NOT NULL)
           UPDATE vectors v SET is_english = true, signs = made.signs, vector = made.vector FROM made
           WHERE v.signs IS NULL AND made.n = mod(v.id, %s)""",
        _REALLY_EMBEDDED,
    )
    until(lambda: agent.stack.reconcile() or agent.sql("SELECT 1 FROM vector_indexes WHERE settled"), timeout=300)
    agent.sql("VACUUM ANALYZE")


def measure(agent: Agent) -> list[float]:
    times = []
    for query in QUERIES:
        started = time.perf_counter()
        agent.client.get("/v1/search", query=query)
        times.append(1000 * (time.perf_counter() - started))
    return times


def main(small: int) -> None:
    with scratch_agent() as agent:
        p95 = []
        for start, end in ((0, small), (small, 10 * small)):
            started = time.monotonic()
            fill(agent, start, end)
            filled, times = time.monotonic() - started, measure(agent)
            p95.append(percentile(times, 0.95))
            print(
                f"{end:,}: p50 {percentile(times, 0.5):.1f} ms, p95 {p95[-1]:.1f} ms; filled in {filled:.0f} s",
                flush=True,
            )
        print(f"ten times the data costs {p95[1] / p95[0]:.2f} times the p95 ({load()})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)

"""A fan-out on one host and on three, and what a turn costs the two servers: python -m benchmarks.hosts

It needs root, for the network namespaces. Each worker has room for four turns, and each model call takes 3 s.
"""

import asyncio
import re
import tempfile
import time
from pathlib import Path

from benchmarks.rig import load
from tests.chaos.hosts import Site, new_site
from tests.support.model import Raw, Request, call, say, sh
from tests.support.stack import Agent, forget_callers_settings

_SLOTS = 4
_SUB_AGENTS = 48
_CALL_SECONDS = 3
_TURNS = 10


def respond(request: Request) -> Raw:
    verb, number = request.user.splitlines()[-1].split()
    if verb == "child":
        time.sleep(_CALL_SECONDS)
        return say(f"answer-{number}")
    if verb == "steps":
        return sh(f"echo {request.step}") if request.step < int(number) else say("done")
    if request.step:
        return say(request.results[0])
    return call("delegate_task", tasks=[{"goal": f"child {n}"} for n in range(int(number))])


def fan_out(host: Agent) -> float:
    started = time.perf_counter()
    turn = host.run(f"agents {_SUB_AGENTS}", backend="remote")
    assert re.findall(r"answer-(\d+)", turn.reply) == [str(n) for n in range(_SUB_AGENTS)], turn.error
    return time.perf_counter() - started


async def temporals_work(host: Agent, sessions: list[str]) -> tuple[int, int]:
    """The events and the transactions of these sessions' workflows."""
    temporal = await host.stack.temporal()
    events = 0
    transactions = 0
    for session in sessions:
        async for listed in temporal.list_workflows(f"PerdureSession = '{session}'"):
            info = (await temporal.get_workflow_handle(listed.id).describe()).raw_info
            events += info.history_length
            transactions += info.state_transition_count
    return events, transactions


def count_work(site: Site, host: Agent, steps: int) -> str:
    """For one turn, as the mean of several. What the worker does meanwhile on its own is counted too."""
    log = site.folder / "postgres.log"

    def written() -> tuple[int, int]:
        [row] = host.sql("SELECT pg_current_wal_lsn() - '0/0' AS bytes, pg_snapshot_xmax(pg_current_snapshot()) AS id")
        return int(row["bytes"]), int(row["id"])

    logged = log.stat().st_size
    bytes_before, id_before = written()
    sessions = [host.run(f"steps {steps}").session for _ in range(_TURNS)]
    bytes_after, id_after = written()
    statements = len(re.findall(rb"LOG:  (?:execute|statement)", log.read_bytes()[logged:]))
    time.sleep(2)  # Temporal's list lags
    events, transactions = asyncio.run(temporals_work(host, sessions))
    return (
        f"{steps} commands: Postgres {statements / _TURNS:.0f} statements, {(id_after - id_before) / _TURNS:.0f} "
        f"commits that write, {(bytes_after - bytes_before) / _TURNS / 1000:.0f} KB of WAL; "
        f"Temporal {events / _TURNS:.0f} events, {transactions / _TURNS:.0f} transactions"
    )


def main() -> None:
    forget_callers_settings()
    with tempfile.TemporaryDirectory() as folder, new_site(Path(folder)) as site:
        site.model.respond = respond
        first, *others = hosts = [site.host(number) for number in (1, 2, 3)]
        for host in hosts:
            host.configure(stack={"max_turns": _SLOTS}, model={"price": {"input": 3.0, "output": 15.0}})
            host.configure(budget={"turn": 50.0, "day": 200.0, "month": 2000.0})
        first.stack.start()
        first.stack.up()
        first.run("agents 1", backend="remote")
        seconds = [fan_out(first)]
        first.sql("ALTER SYSTEM SET log_statement = 'all'")
        first.sql("SELECT pg_reload_conf()")
        for steps in (0, 10):
            print(count_work(site, first, steps))
        logged = (site.folder / "postgres.log").stat().st_size
        time.sleep(10)
        idle = len(re.findall(rb"LOG:  (?:execute|statement)", (site.folder / "postgres.log").read_bytes()[logged:]))
        print(f"an idle worker: {idle / 10:.1f} statements a second")
        first.sql("ALTER SYSTEM RESET log_statement")
        first.sql("SELECT pg_reload_conf()")

        for host in others:
            host.stack.start()
            host.stack.up()
            host.run("agents 1", backend="remote")  # so that it has imported all
            seconds.append(fan_out(first))
        for count, took in enumerate(seconds, 1):
            print(f"{count} workers: {took:.1f} s, {seconds[0] / took:.2f} times as fast ({load()})")


if __name__ == "__main__":
    main()

"""How soon the dashboard's pages open in a full home: python -m benchmarks.dashboard [SESSIONS]

One real session is copied in SQL until there are that many, and as many sub-agents hang under one running turn.
Each page is opened in Chromium, before and after. It also gives the room that Temporal's histories take.
"""

import shutil
import sqlite3
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from playwright.sync_api import sync_playwright

from benchmarks.rig import load, scratch_agent
from tests.support.model import call, say, sh
from tests.support.stack import Agent

_OPENINGS = 7
_SETTLING_MS = 5000  # for the browser, which has just started
_TURNS = 10
_STEPS = 10
_LOADED = "performance.getEntriesByType('navigation')[0].loadEventStart"
# Each copy's ids are the original's with a number added, and it is older by that many times five minutes.
_IN_TURN = {"session_id": "o.session_id || n", "turn_id": "o.turn_id || n"}
_COPIED = {
    "sessions": {"id": "o.id || n", "updated_at": "o.updated_at - n * interval '5 min'"},
    "turns": {"id": "o.id || n", "session_id": "o.session_id || n", "root_id": "o.id || n", "key": "NULL"},
    "messages": _IN_TURN | {"id": "nextval('messages_id_seq')"},
    "tool_calls": _IN_TURN | {"id": "o.id || n"},
    "usage": {
        "id": "nextval('usage_id_seq')",
        "turn_id": "o.turn_id || n",
        "created_at": "o.created_at - n * interval '5 min'",
    },
}
_COLUMNS = "SELECT column_name FROM information_schema.columns WHERE table_name = %s AND is_generated = 'NEVER'"
_PRAGMAS = ("page_count", "freelist_count", "page_size")


def copy_session(agent: Agent, session: str, count: int) -> None:
    for table, changes in _COPIED.items():
        key = {"sessions": "id", "usage": "turn_id"}.get(table, "session_id")
        names = [row["column_name"] for row in agent.sql(_COLUMNS, table)]
        values = [changes.get(name, f"o.{name}") for name in names]
        agent.sql(
            f"""INSERT INTO {table} ({", ".join(names)}) SELECT {", ".join(values)}
                FROM {table} o, generate_series(1, %s) n WHERE starts_with(o.{key}, %s) ORDER BY n, o.id""",
            count,
            session,
        )


def history_bytes(agent: Agent) -> int:
    with closing(sqlite3.connect(agent.stack.services["temporal"]["data"])) as db:
        pages, free, size = (db.execute(f"PRAGMA {each}").fetchone()[0] for each in _PRAGMAS)
    return (pages - free) * size


def measure_histories(agent: Agent) -> str:
    """Returns a session of ten turns of ten steps."""
    agent.model.script(say("The **answer**."))
    agent.run()
    empty = history_bytes(agent)
    for _ in range(50):
        agent.run()
    a_turn = (history_bytes(agent) - empty) / 50

    agent.model.script(*(sh(f"seq {n} 200") for n in range(1, _STEPS)), say("The **answer**."))
    before = history_bytes(agent)
    session = None
    for _ in range(_TURNS):
        session = agent.run(session=session).session
    a_step = ((history_bytes(agent) - before) / _TURNS - a_turn) / (_STEPS - 1)
    print(f"Temporal keeps {a_turn / 1000:.0f} KB for a turn of one step, and {a_step / 1000:.1f} KB a further step")
    return session


def opening_times(link: str, paths: dict[str, str]) -> dict[str, float]:
    """The medians, in milliseconds, from the navigation's start to the load event."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=link.partition("/login")[0])
        page.goto(link)
        page.wait_for_timeout(_SETTLING_MS)
        medians = {}
        for name, path in paths.items():
            times = []
            for _ in range(_OPENINGS):
                assert page.goto(path).ok, path
                times.append(page.evaluate(_LOADED))
                page.wait_for_load_state("networkidle" if path == "/status" else "load")  # doctor runs meanwhile
                page.wait_for_timeout(200)
            medians[name] = statistics.median(times)
    return medians


def main(count: int) -> None:
    with scratch_agent() as agent, ThreadPoolExecutor() as apart:  # Playwright needs a thread without an event loop
        agent.configure(model={"price": {"input": 3.0, "output": 15.0}}, search={"summarize_after": 10_000_000})
        long = measure_histories(agent)
        agent.model.script(sh("seq 200"), say("The depot is in Lisbon."))
        chat = agent.run("Where is the depot?").session
        agent.model.respond = lambda request: (
            say("Done.")
            if request.user != "go"
            else [call("delegate_task", goal="Look."), sh("rm -rf x")][request.step]
        )
        parent = agent.submit().turn
        agent.approval()
        paths = {path: path for path in ("/", "/chat", "/sessions", "/workflows", "/learned", "/jobs", "/usage")}
        paths |= {"/status": "/status", "a search": "/search?q=depot", "the sub-agents": f"/agents/{parent}"}
        paths |= {"a chat of 100 steps": f"/chat/{long}", "its timeline": f"/sessions/{long}"}
        few = apart.submit(opening_times, agent.json("dashboard")["url"], paths).result()

        copy_session(agent, chat, count)
        copy_session(agent, agent.client.processes.sub_agents(parent).agents[0].session, count)
        agent.sql("UPDATE turns SET root_id = parent_id WHERE parent_id = %s", parent)
        while agent.client.search.index().waiting:
            pass
        agent.sql("VACUUM ANALYZE")
        many = apart.submit(opening_times, agent.json("dashboard")["url"], paths).result()
        for name, milliseconds in many.items():
            print(f"{name:<22} {milliseconds:4.0f} ms, {milliseconds / few[name]:.1f} times that of a new home")
        print(f"{count:,} sessions and as many sub-agents ({load()})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)

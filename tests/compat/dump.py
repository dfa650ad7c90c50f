"""Fills a home with a little of everything, and saves its database and how it reads, under this version's number."""

import gzip
import json
import subprocess
from pathlib import Path

from benchmarks.rig import scratch_agent
from perdure import __version__
from perdure.infra.postgres import Postgres
from tests.learning.world import PUT, TALLY, World, create, remember
from tests.support.model import call, say, sh
from tests.support.stack import until

FOLDER = Path(__file__).with_name("databases")
HOST = "saved-host"
WAITING_SCRIPT = '(await tool("terminal", command="echo once >> ran; echo before")) + await wait_for("go")'
# Nothing may come due by itself, however much later the database is opened.
TIMELESS = {"approvals": {"timeout": 3e9}, "search": {"summarize_after": 3e9}, "learning": {"curator": False}}


def placeholders(agent):
    """What differs between the machine that saves and the one that opens."""
    places = {"@workspace@": agent.workspace, "@home@": agent.home.path, "@model@": agent.model.url}
    return {name: str(value) for name, value in places.items()}


def fill(agent):
    world, client = World(agent), agent.client
    here = {"environment": {}}
    (agent.workspace / "tally").write_text(TALLY)
    (agent.workspace / "tally").chmod(0o755)
    world.turn("Add 5 bolts to the stock", sh(PUT), create(), **here)
    first = world.turn("I prefer metric units. 北京 is lovely.", remember("Prefers metric units"), **here)
    world.turn("Take a note", call("write_file", path="note", content="café"), session=first.session, **here)
    world.post(f"/v1/sessions/{first.session}/branch", title="A branch")
    world.write_skill("trips", "Book a trip.", files={"notes.txt": "aGVsbG8="})
    world.write_skill("trips", "Book a trip.", "Take the train.")
    world.post("/v1/memory", text="The boiler is in the loft.")
    world.post("/v1/sessions/import", messages=[{"session": "old", "role": "user", "content": "The hotel in Lisbon"}])
    agent.model.respond = lambda r: say("ok") if r.step or r.user == "a" else call("delegate_task", goal="a")
    agent.run("Fan out", **here)
    agent.model.script(say("ok"))
    job = world.post("/v1/jobs", prompt="Report", schedule="0 9 * * 1-5", timezone="Europe/Berlin", paused=True)
    world.post(f"/v1/jobs/{job['id']}/run")
    batch = world.post("/v1/batches", items=[{"prompt": "a", "check": "true"}], key="saved")
    agent.cli("curator", "run")
    until(lambda: not agent.sql("SELECT FROM turns WHERE finished_at IS NULL"))
    until(lambda: client.get(f"/v1/batches/{batch['id']}")["finished_at"])

    client.workflows.start(WAITING_SCRIPT, directory=str(agent.workspace), name="waiting", **here)
    until(lambda: agent.sql("SELECT FROM script_calls WHERE function = 'wait_for' AND state = 'running'"))

    agent.model.script(sh("rm -r old"))
    waiting = agent.submit("Clear up", **here)
    agent.approval()
    agent.submit("And then report", session=waiting.session, **here)
    paths = ["/v1/sessions?every_kind=true", "/v1/memory?past=true", "/v1/skills", "/v1/skills/trips?contents=true"]
    paths += ["/v1/skills/trips/history", "/v1/learned", "/v1/jobs", "/v1/job-runs", "/v1/usage", "/v1/curator/runs"]
    paths += [f"/v1/batches/{batch['id']}/trajectories", "/v1/approvals"]
    paths += [f"/v1/sessions/{each['id']}" for each in client.sessions(every_kind=True)]
    return paths + [f"/v1/memory/{each['id']}" for each in client.get("/v1/memory")]


def read(client, path):
    route, _, query = path.partition("?")
    return client.get(route, **dict([query.split("=")] if query else []))


def save(agent, target):
    readings = {path: read(agent.client, path) for path in fill(agent)}
    postgres = Postgres(agent.home)
    sql = subprocess.check_output([postgres.program("pg_dump"), "--no-owner", postgres.url], text=True)
    target.mkdir(parents=True)
    for name, text in {"database.sql": sql, "readings.json": json.dumps(readings)}.items():
        for placeholder, value in placeholders(agent).items():
            text = text.replace(value, placeholder)
        (target / f"{name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    with scratch_agent(host=HOST) as scratch:
        scratch.model.strict = True
        scratch.configure(**TIMELESS)
        save(scratch, FOLDER / __version__)

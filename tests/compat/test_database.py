"""What was stored must open, whole, in every later version. `python -m tests.compat.dump` saves today's."""

import gzip
import json
import subprocess

import pytest

from perdure.infra.postgres import Postgres
from tests.compat.dump import FOLDER, HOST, TIMELESS, placeholders, read
from tests.support.hosted.server import APIS
from tests.support.model import echo_results, say


def known_part(now, saved):
    """A later version may add fields."""
    if isinstance(now, dict) and isinstance(saved, dict):
        return {name: known_part(value, saved[name]) for name, value in now.items() if name in saved}
    if isinstance(now, list) and isinstance(saved, list) and len(now) == len(saved):
        return [known_part(*pair) for pair in zip(now, saved, strict=True)]
    return now


def test_there_is_a_database_to_open():
    assert (FOLDER / "0.1.0").is_dir()


every_release = pytest.mark.parametrize("saved", sorted(FOLDER.glob("*")), ids=lambda path: path.name)


def start_on(fresh, saved, change=""):
    """Start a stack on a saved database, after the SQL in `change`. Returns what it read when it was saved."""

    def text(name):
        found = gzip.decompress((saved / f"{name}.gz").read_bytes()).decode()
        for placeholder, value in placeholders(fresh).items():
            found = found.replace(placeholder, value)
        return found

    fresh.configure(**TIMELESS, retention={"detail_days": 0})
    (fresh.home.folder("stack") / "host").write_text(HOST)
    (fresh.workspace / "old").mkdir()
    with (postgres := Postgres(fresh.home)).alone():
        command = [postgres.program("psql"), "--quiet", "--set=ON_ERROR_STOP=1", postgres.url]
        subprocess.run(command, input=(text("database.sql") + change).encode(), check=True, stdout=subprocess.DEVNULL)
    fresh.stack.up()
    return json.loads(text("readings.json"))


@every_release
def test_a_saved_database_reads_the_same_and_its_unfinished_turns_go_on(fresh, saved):
    for path, reading in start_on(fresh, saved).items():
        assert known_part(read(fresh.client, path), reading) == reading, path
    for query, found in {"北京": "lovely", "which hotel was it": "Lisbon"}.items():
        assert found in fresh.client.get("/v1/search", query=query)[0]["text"]

    if saved.name != "0.1.0":
        fresh.client.workflows.signal("go", "after")
        assert fresh.json("workflow", "wait", "waiting")["result"] == "before\nafter"
        assert not (fresh.workspace / "ran").exists()

    fresh.model.script(say("Nothing is left"), echo_results)
    waiting = fresh.approval()
    fresh.client.approve(waiting["id"])
    queued = fresh.client.session(waiting["session"])["turns"][-1]
    assert fresh.client.wait(queued["turn"], timeout=150).reply == "Nothing is left"
    assert not (fresh.workspace / "old").exists()
    fresh.run("Add 12 bolts to the stock")
    assert "./tally put" in fresh.model.requests[-1].user and "metric" in fresh.model.requests[-1].system


@every_release
def test_saved_transcripts_go_on_under_every_protocol(fresh, hosted, saved):
    start_on(fresh, saved)
    with_calls = """SELECT id FROM sessions s WHERE kind = 'chat'
                    AND EXISTS (SELECT FROM messages WHERE session_id = s.id AND role = 'tool')
                    AND NOT EXISTS (SELECT FROM turns WHERE session_id = s.id AND finished_at IS NULL)"""
    sessions = [row["id"] for row in fresh.sql(with_calls)]
    for api in APIS:
        fresh.configure(model=hosted.table(api) | {"provider": "custom", "api": api})
        assert {fresh.run("Go on", session=session).reply for session in sessions} == {"ok"}
    assert hosted.refused == []
    assert {asked.api for asked in hosted.asked if any(role == "tool" for role, _ in asked.said)} == set(APIS)


def test_a_session_that_chose_a_makers_model_on_its_server_stays_there(fresh):
    choose = "UPDATE public.sessions SET model = 'anthropic/claude-own' WHERE turn_count > 0;"
    start_on(fresh, FOLDER / "0.1.0", choose)
    fresh.home.dotenv.write_text("ANTHROPIC_API_KEY=for-another-use\n")
    session = next(each["id"] for each in fresh.client.sessions() if each["turn_count"])
    assert fresh.client.get("/v1/setup", session=session)["model"] == "custom/anthropic/claude-own"

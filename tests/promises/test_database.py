"""What was stored must open, whole, in every later version. `python -m tests.promises.dump` saves today's."""

import gzip
import json
import subprocess

import pytest

from perdure.infra.postgres import Postgres
from tests.promises.dump import FOLDER, HOST, TIMELESS, placeholders, read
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


@pytest.mark.parametrize("saved", sorted(FOLDER.glob("*")), ids=lambda path: path.name)
def test_a_saved_database_reads_the_same_and_its_unfinished_turns_go_on(fresh, saved):
    def text(name):
        found = gzip.decompress((saved / f"{name}.gz").read_bytes()).decode()
        for placeholder, value in placeholders(fresh).items():
            found = found.replace(placeholder, value)
        return found

    fresh.configure(**TIMELESS)
    (fresh.home.folder("stack") / "host").write_text(HOST)
    (fresh.workspace / "old").mkdir()
    with (postgres := Postgres(fresh.home)).alone():
        command = [postgres.program("psql"), "--quiet", "--set=ON_ERROR_STOP=1", postgres.url]
        subprocess.run(command, input=text("database.sql").encode(), check=True, stdout=subprocess.DEVNULL)
    fresh.stack.up()

    for path, reading in json.loads(text("readings.json")).items():
        assert known_part(read(fresh.client, path), reading) == reading, path
    for query, found in {"北京": "lovely", "which hotel was it": "Lisbon"}.items():
        assert found in fresh.client.get("/v1/search", query=query)[0]["text"]

    fresh.model.script(say("Nothing is left"), echo_results)
    waiting = fresh.approval()
    fresh.client.approve(waiting["id"])
    queued = fresh.client.session(waiting["session"])["turns"][-1]
    assert fresh.client.wait(queued["turn"], timeout=150).reply == "Nothing is left"
    assert not (fresh.workspace / "old").exists()
    fresh.run("Add 12 bolts to the stock")
    assert "./tally put" in fresh.model.requests[-1].user and "metric" in fresh.model.requests[-1].system

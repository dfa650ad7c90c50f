"""What names a path in a home follows that home. Two folders stand for its old place and its new one."""

import asyncio
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from perdure.core.home import Home
from perdure.infra.stack import database_url
from perdure.learning.mirror import memory_edits, memory_format
from perdure.sessions.moving import follow_home
from perdure.store.database import Database
from perdure.store.mirror import MirroredFact
from tests.learning.world import skill_text
from tests.support.stack import until
from tests.support.workflows import ended, start, waiting_at


@pytest.fixture
def old(tmp_path):
    return tmp_path / "old"


@pytest.fixture
def new(tmp_path):
    (tmp_path / "new").mkdir()
    return tmp_path / "new"


@pytest.fixture
def move(agent, old, new):
    async def follow():
        home = Home(new)
        home.note_location(str(old))
        db = Database(database_url(agent.home))
        await db.open()
        try:
            await follow_home(SimpleNamespace(home=home, db=db, host="any"))
        finally:
            await db.close()

    return lambda: asyncio.run(follow())


def test_jobs_and_scripts_watch_their_files_in_the_new_place(agent, old, new, move):
    jobs = agent.client.jobs
    job = jobs.add(f"on file:{old}/a", script="inputs['event']['path']")
    for folder in (old, new):  # two watches that the move makes one
        jobs.add(f"on file:{folder}/b", command="true")
    waiting = start(agent, f"await wait_for('file:{old}/c')")
    waiting_at(agent, waiting, 1)
    agent.client.workflows.signal(f"file:{old}/kept", {"path": f"{old}/kept", "exists": True})

    move()
    (new / "a").touch()
    (new / "c").touch()
    assert jobs.get(job.id).schedule == f"on file:{new}/a"
    assert until(lambda: [run.reply for run in jobs.runs(job.id) if run.finished_at]) == [f"{new}/a"]
    assert ended(agent, waiting).result["path"] == f"{new}/c"
    assert ended(agent, start(agent, f"await wait_for('file:{new}/kept')")).result["path"] == f"{new}/kept"
    for each in jobs.list():
        jobs.remove(each.id)


def test_facts_follow_and_what_was_learned_can_still_be_undone(agent, old, new, move):
    client = agent.client
    client.memory.add("Uses make", project=f"{old}/shop")
    client.memory.add("Uses ninja", project=f"{old}er")
    client.request("POST", "/v1/skills", {"text": skill_text("tides", "Tide tables"), "source": f"{old}/tides"})
    move()
    assert [fact.project for fact in client.memory.list()] == [f"{new}/shop", f"{old}er"]
    assert client.learned.decide(client.learned.list()[0].id, "undo").state == "undone"


def test_the_mirror_finds_no_edit_in_a_memory_file_that_has_moved(old, new, move):
    def facts_in(folder):
        about = {"project": f"{folder}/shop", "source": "", "state": "active", "successor": None}
        about["created_at"] = datetime(2026, 3, 1, tzinfo=UTC)
        return [MirroredFact(1, "fact", text="Uses make", **about), MirroredFact(2, "note", text="Shipped", **about)]

    file = memory_format.FILES[1]
    path = new / file.path
    path.parent.mkdir()
    path.write_text(memory_format.render(file, facts_in(old)))
    move()
    assert not memory_edits.find(file, memory_format.parse(file, path.read_text()), [1, 2], facts_in(new))

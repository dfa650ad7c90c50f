"""Jobs, batches, tools, backends and sandboxes."""

import base64
import sys
from datetime import timedelta

import pytest

from perdure.core.errors import UsageError
from perdure.research import batches
from perdure.schemas.batches import Batch, Item
from tests.support.model import say, sh


def test_a_job_is_added_edited_run_and_removed(agent, client, model):
    job = client.jobs.add("@yearly", "Report", name="report", timezone="Asia/Tokyo", key="once")
    assert job.next_at.utcoffset() == timedelta(hours=9)
    assert client.jobs.add("@yearly", "Report", key="once").id == job.id
    assert client.jobs.edit("report", paused=True, prompt="Sum up").state == "paused"
    assert client.jobs.list() == [client.jobs.get(job.id)]
    model.script(say("All is well"))
    turn = agent.wait(client.jobs.run("report"))
    assert [(run.turn, run.reply, run.manual) for run in client.jobs.runs("report")] == [
        (turn.turn, "All is well", True)
    ]
    assert client.jobs.runs() == client.jobs.runs("report")
    assert client.jobs.remove("report").state == "removed"


def test_a_batch_gives_trajectories_and_rewards(agent, client):
    started = client.batches.start(Batch(items=[Item(prompt="a", check="true"), Item(prompt="b")], key="once"))
    ended = batches.wait(client, started.id)
    assert (ended.total, ended.completed) == (2, 2)
    assert client.batches.stop(started.id).completed == 2
    assert [batch.id for batch in client.batches.list()] == [started.id]
    checked, unchecked = client.batches.trajectories(started.id)
    assert (checked.prompt_index, checked.reward, unchecked.reward) == (0, 1, None)
    assert client.batches.reward(client.sessions.turns(checked.session)[0].turn).reward == 1
    assert client.batches.reward(client.sessions.turns(unchecked.session)[0].turn) is None


def test_tools_and_a_failing_mcp_server_are_reported(agent, client):
    agent.configure(tools={"disabled": ["terminal"]}, mcp={"broken": {"command": sys.executable, "args": ["-c", ""]}})
    tools = {tool.name: tool for tool in client.tools.list()}
    assert not tools["terminal"].enabled and "path" in tools["read_file"].parameters["properties"]
    trial = client.tools.test_mcp_server("broken")
    assert not trial.ok and trial.error
    assert any("broken" in problem for problem in client.tools.problems())


def test_the_local_backend_is_listed_and_tried(client):
    assert [(backend.name, backend.default) for backend in client.backends.list()] == [("local", True)]
    assert client.backends.test("local").ok
    with pytest.raises(UsageError, match="Only SSH hosts"):
        client.backends.trust("local")


def test_files_go_into_a_sandbox_and_come_back(agent, client, model):
    model.script(sh("true"), say("done"))
    session = agent.run().session
    [sandbox] = client.sandboxes.list()
    assert sandbox.session == session
    client.sandboxes.write(session, "out", kind="folder")
    client.sandboxes.write(session, "out/data", b"\x00a", last=False)
    client.sandboxes.write(session, "out/data", b"\xff", offset=2)
    entries = client.sandboxes.tree(session, "out")
    assert [(entry.path, entry.kind) for entry in entries] == [("", "folder"), ("data", "file")]
    assert base64.b64decode(client.sandboxes.read(session, "out/data", offset=1).data) == b"a\xff"
    assert client.sandboxes.stop(sandbox.id).state == "stopped"
    assert client.sandboxes.remove(sandbox.id).state == "removed"

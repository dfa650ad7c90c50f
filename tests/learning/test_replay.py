"""Replays under the real bubblewrap. The model runs whatever commands its skill gives."""

import asyncio
import re
import socket
import threading

import pytest

from perdure.core.errors import ConflictError
from perdure.infra import bubblewrap
from perdure.learning.replays import testing
from tests.learning.world import PUT, create
from tests.support.model import call, echo_results, say, sh
from tests.support.stack import until

BROKEN = "./tally add bolts 5"
REQUEST = "Add 5 bolts to the warehouse stock"
DESCRIPTION = "Add bolts to the warehouse stock"


@pytest.fixture(scope="module", autouse=True)
def _can_seal():
    try:
        bubblewrap.find()
    except bubblewrap.CannotConfineError as error:
        pytest.skip(str(error))


def obey(request):
    if "teach the same task" in request.user:
        return say('{"same": true}')
    commands = re.findall(r"(?m)^Command: (.+)$", request.user)
    if request.step < len(commands):
        return sh(commands[request.step])
    return say("Done, and it all worked.")


def teach(world, *commands):
    world.write_skill("tally", DESCRIPTION, "\n".join(f"Command: {command}" for command in commands))


def run(world, **options):
    world.model.respond = obey
    return world.agent.run(REQUEST, **options)


def finished(world, report):
    while report.status == "running":
        report = world.agent.client.skills.get_test(report.id, wait=60)
    assert report.status == "completed", report.error
    return report


def outcomes(report):
    return [(turn.judge, turn.with_version.success, turn.without_version.success) for turn in report.replayed]


def test_a_broken_version_does_worse_on_each_kind_of_past_turn_and_nothing_is_left(world):
    agent = world.agent
    agent.configure(model={"price": {"input": 1000.0, "output": 0.0}})
    teach(world, PUT)
    first = run(world)
    run(world, session=first.session, profile={"setup": "rm stock.log", "check": "test $(wc -l <stock.log) = 1"})
    faulted = run(world)
    agent.client.skills.report_outcome(faulted.turn, ok=False)
    teach(world, BROKEN)
    stock = (agent.workspace / "stock.log").read_text()
    start = len(world.model.requests)

    report = agent.json("skills", "test", "tally", "--budget", "5")
    assert report["verdict"] == "worse"
    figures = {"turns": 2, "worked_around": 0, "steps": 4, "tokens": 440, "cost": pytest.approx(0.4)}
    assert report["with_version"] == figures | {"version": 2, "successes": 0}
    assert report["without_version"] == figures | {"version": 1, "successes": 2}
    assert [turn["judge"] for turn in report["replayed"]] == ["check", "files"]
    assert [turn["turn"] for turn in report["skipped"]] == [faulted.turn]

    earlier = world.model.requests[start].messages[1:-1]
    assert [message["role"] for message in earlier] == ["user", "assistant", "tool", "assistant"]
    assert earlier[0]["content"] == REQUEST  # without the old version, which came with it
    assert (agent.workspace / "stock.log").read_text() == stock
    assert [version.uses for version in agent.client.skills.history("tally")] == [3, 0]
    assert agent.sql("SELECT id FROM sessions WHERE owner = %s AND kind <> 'chat'", agent.owner) == []
    assert not (agent.home.path / "scratch/replays" / report["id"]).exists()

    short = finished(world, agent.client.skills.start_test("tally", version=1, budget=0.45))
    assert outcomes(short) == [("check", True, False)]
    assert short.without_version.version is None
    assert short.cost == pytest.approx(0.5)
    assert "The test's budget is spent." in [turn.reason for turn in short.skipped]


def test_a_replay_reaches_only_its_copy_also_by_absolute_paths_and_survives_a_killed_worker(world, tmp_path):
    agent = world.agent
    workspace = agent.workspace
    (workspace / "private").write_text("not for commands")
    (workspace / ".venv").mkdir()
    (workspace / ".venv/library").write_text("installed")
    teach(world, PUT)
    run(world, profile={"risky": "allow"})
    (workspace / "later").write_text("the user's")
    server = socket.create_server(("127.0.0.1", 0))
    connect = f"python3 -c \"import socket; socket.create_connection(('127.0.0.1', {server.getsockname()[1]}))\""
    agent.configure(
        backends={"local": {"hidden": [str(workspace / "private")], "writable": [str(tmp_path)]}},
        hooks=[{"event": "before_tool", "command": f"touch {tmp_path}/hooked"}],
    )
    steps = [
        sh(f"ls {workspace}; cat .venv/library; touch .venv/new {tmp_path}/beside; {connect}"),
        sh(f"touch {workspace}/left", outside="It must."),
        call("write_file", path=f"{workspace}/tally", content="spoilt"),
        call("web_extract", urls=[world.model.url]),
        call("memory", action="add", target="user", content="Likes bolts"),
        sh(f"rm -r {workspace}/*; sleep 600 &"),
    ]
    results = []
    asked = threading.Event()
    killed = threading.Event()

    def respond(request):
        if "Command: " not in request.user:
            return say("I do not know how.")
        if request.step == len(steps):
            asked.set()
            killed.wait(60)
            results[:] = [message["content"] for message in request.messages if message["role"] == "tool"]
            return echo_results(request)
        return steps[request.step]

    world.model.respond = respond
    with server:
        started = agent.client.skills.start_test("tally")
        until(asked.is_set)
        agent.stack.kill("worker")
        killed.set()
        report = finished(world, started)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

    assert outcomes(report) == [("files", False, False)]
    assert report.verdict == "unknown"
    looked, left, written, web, remembered, _ = results
    assert "]\ntally\ninstalled" in looked  # neither the hidden file nor the later one
    assert "no command run outside" in left
    assert "Error" not in written
    assert "not allowed" in web and "not allowed" in remembered
    names = {".venv", "library", "later", "private", "stock.log", "tally"}
    assert {path.name for path in workspace.rglob("*")} == names
    assert (workspace / "tally").read_text() != "spoilt"
    assert not (tmp_path / "beside").exists() and not (tmp_path / "hooked").exists()


def test_where_nothing_can_be_sealed_a_test_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    bubblewrap.find.cache_clear()
    with pytest.raises(ConflictError, match=r"cannot be sealed here\. Confinement needs nsenter"):
        asyncio.run(testing.require_seal())


def curate(world):
    world.model.respond = obey
    report = world.agent.client.curator.start()
    report = world.agent.client.curator.get(report.id, wait=200)
    assert report.status == "completed", report.error
    return report.changes


def test_with_a_budget_the_curator_rolls_back_a_worse_version_and_holds_a_worse_merge(world):
    agent = world.agent
    other = "./tally put --item nuts --qty 9"
    agent.configure(model={"price": {"input": 1000.0, "output": 0.0}})
    world.turn("Go", sh(PUT), create(content=f"Command: {PUT}", description=DESCRIPTION))
    run(world)
    world.turn("Go", sh(other), call("skill_manage", action="patch", name="tally", content=f"Command: {other}"))
    asked = len(world.model.requests)
    assert curate(world) == []
    assert len(world.model.requests) == asked

    agent.configure(learning={"replay_budget": 5.0})
    rolled_back, kept = curate(world)
    assert (rolled_back.action, kept.action) == ("skill rolled back", "skill kept")
    assert rolled_back.reason == (
        "Replayed on 1 past turn: version 2 succeeded in 0 (3 steps, $0.30); version 1 succeeded in 1 (2 steps, $0.20)."
    )
    assert agent.client.skills.get("tally").version == 1

    wider = f"Command: {PUT}\nCommand: touch receipt"
    world.turn("Go", sh(PUT), sh("touch receipt"), create("restock", wider, "Book goods in"))
    (merge,) = curate(world)
    assert (merge.action, merge.state) == ("skill merged", "pending")
    assert merge.held == "The merged skill did worse in a replay."
    assert "version 3 succeeded in 0" in merge.reason

    agent.client.learned.decide(merge.id, "reject")
    world.turn("Go", sh(PUT), create("book-in", f"Book them in with `{PUT}`.", "Enter a delivery"))
    (merge,) = curate(world)
    assert (merge.subject, merge.state, merge.held) == ("book-in", "applied", None)
    assert "version 4 succeeded in 1" in merge.reason

"""A home that a real release made, with turns under way, is opened by the checkout. So is its backup."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from perdure import SyncClient
from tests.compat.dump import TIMELESS, read
from tests.compat.test_database import known_part
from tests.support.model import call, echo_results, sh
from tests.support.stack import Agent, Stack, until

ROOT = Path(__file__).parents[2]
PROGRAM = Path(__file__).with_name("released_program.py")
RELEASES = {"0.1.0": "9f676b1"}
FIRST_STEPS = {
    "count": call("call_tool", name="word_count", arguments={"text": "one two three"}),
    "stamp": call("call_tool", name="stamp", arguments={"mark": "paid"}),
    "build": sh("echo started >> starts; until [ -e go ]; do sleep 0.1; done; echo built"),
    "clear": sh("rm -r old && echo cleared"),
}
STORED = ("/v1/memory", "/v1/skills", "/v1/skills/trips?contents=true", "/v1/jobs", "/v1/learned", "/v1/approvals")


@pytest.fixture(scope="module", params=RELEASES.values(), ids=RELEASES)
def release(request, tmp_path_factory):
    """The `bin` folder of an environment with that release and the library versions that it was tested with."""
    folder = tmp_path_factory.mktemp("release")
    source = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    if source.returncode:
        pytest.skip(f"this checkout lacks the commit {request.param}")
    subprocess.run(["tar", "-x", "-C", folder], input=source.stdout, check=True)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, "venv"], cwd=folder, check=True)
    install = ["pip", "install", "--python", "venv", "--constraints", "constraints.txt", "."]
    subprocess.run([*uv, *install], cwd=folder, check=True)
    return folder / "venv/bin"


def respond(request):
    if request.user.startswith("think"):
        time.sleep(6)  # longer than the release gives a call when it is stopped
    first = FIRST_STEPS.get(request.user.split()[0])
    return first if first and not request.step else echo_results(request)


def output_of(agent, *command):
    options = {"cwd": agent.workspace, "env": agent.environment(PYTHONPATH=""), "stdin": subprocess.DEVNULL}
    return json.loads(subprocess.check_output([*map(str, command)], **options))


def store_a_little_of_everything(agent, perdure):
    skill = agent.workspace / "trips"
    skill.mkdir()
    (skill / "SKILL.md").write_text("---\nname: trips\ndescription: Book a trip.\n---\nTake the train.\n")
    (skill / "notes.txt").write_text("café")
    perdure("skills", "install", skill, "--yes")
    perdure("memory", "add", "Prefers metric units")
    perdure("cron", "add", "0 9 1 1 *", "Report on the year", "--tz", "Europe/Berlin")
    return perdure("run", "The hotel in Lisbon was lovely")["session"]


def finish_what_was_under_way(agent, building, clearing):
    (agent.workspace / "go").touch()
    assert agent.client.wait(building["turn"], timeout=150).reply == "built\n"
    agent.client.approve(agent.approval()["id"])
    assert agent.client.wait(clearing["turn"], timeout=150).reply == "cleared\n"
    assert (agent.workspace / "starts").read_text() == "started\n"


@pytest.mark.timeout(600)
def test_a_releases_home_backup_and_program_work_with_the_checkout(release, fresh, model, tmp_path):
    def released(*arguments):
        return output_of(fresh, release / "perdure", *arguments, "--json")

    model.respond = respond
    del fresh.settings["learning"]["bundled_skills"]  # the release does not know it
    fresh.configure(**TIMELESS)
    fresh.client = SyncClient(fresh.home.path, autostart=False)  # or its first request would replace the stack
    released("up")
    worker = Path(f"/proc/{fresh.stack.services['worker']['pid']}/cmdline")
    assert not worker.exists() or str(release) in worker.read_text()
    seen_by_the_program = output_of(fresh, release / "python", PROGRAM, fresh.workspace)
    assert seen_by_the_program["turn"][3] == "3 words"
    session = store_a_little_of_everything(fresh, released)
    (fresh.workspace / "old").mkdir()
    building = released("run", "build it", "--detach")
    clearing = released("run", "clear up", "--detach")
    until((fresh.workspace / "starts").exists)
    fresh.approval()
    readings = {path: read(fresh.client, path) for path in (*STORED, f"/v1/sessions/{session}")}
    released("backup", tmp_path / "backup.tar.gz")
    asked_before = len(model.requests)
    in_flight = released("run", "think about it", "--detach")
    until(lambda: len(model.requests) > asked_before)
    told = fresh.cli("sessions", "list").stderr  # the release's stack is still running
    assert "older Perdure" in told and str(fresh.home.upgrade_backups()[0]) in told
    assert not fresh.json("status")["outdated"]
    assert fresh.client.wait(in_flight["turn"], timeout=150).status == "completed"
    fresh.client.remove_session(in_flight["session"])

    def reads_the_same(agent):
        agent.stack.up()
        assert {path: known_part(read(agent.client, path), saved) for path, saved in readings.items()} == readings
        assert agent.json("search", "which hotel")[0]["session"] == session

    reads_the_same(fresh)
    finish_what_was_under_way(fresh, building, clearing)
    assert len(model.requests) == asked_before + 3
    # The workflows that the release began went on. They did not fail, to be started again from their rows.
    epochs = fresh.sql("SELECT epoch FROM turns WHERE id IN (%s, %s)", building["turn"], clearing["turn"])
    assert epochs == [{"epoch": 1}, {"epoch": 1}]
    assert output_of(fresh, sys.executable, PROGRAM, fresh.workspace) == seen_by_the_program

    fresh.stack.down()
    (fresh.workspace / "old").mkdir()
    restored = Agent(Stack(tmp_path / "restored"), model, fresh.workspace, owner=fresh.owner)
    try:
        restored.cli("restore", tmp_path / "backup.tar.gz", "--force")
        reads_the_same(restored)
        restored.client.approve(restored.approval()["id"])
        assert restored.client.wait(clearing["turn"], timeout=150).reply == "cleared\n"
        assert restored.client.wait(building["turn"], timeout=150).status == "completed"
        assert (fresh.workspace / "starts").read_text() == "started\n"
    finally:
        restored.client.close()
        restored.stack.remove()

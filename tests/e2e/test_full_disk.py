"""A home and its Postgres on a small disk of their own, which fills up while work is in flight."""

import errno
import subprocess
import tempfile
import threading
from pathlib import Path

import psycopg
import pytest

from perdure.core.errors import DiskFullError
from perdure.infra import programs
from tests.support.model import echo_results, say, sh
from tests.support.stack import Agent, Stack, until


class Disk:
    def __init__(self, path):
        self.path, self._ballast = path, path / "ballast"

    def fill(self):
        with self._ballast.open("ab", buffering=0) as file, pytest.raises(OSError) as refusal:
            while True:
                file.write(bytes(1 << 20))
        assert refusal.value.errno == errno.ENOSPC

    def free(self):
        self._ballast.unlink(missing_ok=True)


@pytest.fixture
def disk(monkeypatch):
    # Not under pytest's folder, which Postgres's account cannot enter.
    path = Path(tempfile.mkdtemp(prefix="perdure-disk-"))
    try:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=160m", "tmpfs", path], capture_output=True).returncode:
            pytest.skip("mounting is not permitted")
        monkeypatch.setenv("PERDURE_CACHE", str(programs.cache()))
        monkeypatch.setenv("PERDURE_SYSTEM_DIR", str(path / "system"))
        try:
            yield Disk(path)
        finally:
            subprocess.run(["umount", "--lazy", path], check=True)
    finally:
        path.rmdir()


@pytest.fixture
def cramped(disk, model, tmp_path):
    """Its workspace is on another disk, so that commands can count their starts."""
    agent = Agent(Stack(disk.path / "home"), model, tmp_path / "workspace", owner="owner")
    yield agent
    disk.free()
    for gate in ("go", "early"):
        (agent.workspace / gate).touch()
    agent.client.close()
    agent.stack.remove()


def refused(agent, *arguments, **options):
    said = agent.cli(*arguments, code=1, **options).stderr
    assert f"The disk that holds {agent.home.path}" in said and "is full" in said and "Traceback" not in said


def crash_postgres(agent):
    """Have it need a new log file, as it soon would by itself."""
    with pytest.raises(psycopg.OperationalError):
        for _ in range(100):
            agent.sql("SELECT pg_logical_emit_message(true, 'test', repeat('x', 8000000))")


def test_commands_name_the_full_disk_when_no_stack_runs(cramped, disk):
    cramped.home.dotenv.write_text("KEPT=1\n")
    disk.fill()
    refused(cramped, "up")
    refused(cramped, "run", "hello", env={"PERDURE_API_KEY": "a-new-key-to-hand-over"})
    refused(cramped, "config", "set", "model.name", "other")
    assert "scripted" in cramped.home.config.read_text()
    assert not cramped.home.is_supervised()


@pytest.mark.slow
@pytest.mark.parametrize("restart", [False, True])
def test_a_full_disk_refuses_new_work_and_loses_none_that_was_accepted(cramped, disk, model, restart):
    agent, answer = cramped, threading.Event()

    def respond(request):
        if request.step:
            return echo_results(request)
        if request.user == "thinking":
            answer.wait(200)
        gate = {"running": "go", "running out": "early"}.get(request.user, ".")
        return sh(f"echo {request.user} >> starts; until [ -e {gate} ]; do sleep 0.1; done; echo finished")

    model.respond = respond
    agent.stack.up()
    accepted = {text: agent.submit(text) for text in ("running", "running out", "thinking")}
    accepted["queued"] = agent.submit("queued", session=accepted["running"].session)
    starts = agent.workspace / "starts"
    until(lambda: starts.exists() and len(starts.read_text().splitlines()) == 2)
    until(lambda: any(request.user == "thinking" for request in model.requests))

    disk.fill()
    answer.set()
    (agent.workspace / "early").touch()
    with pytest.raises(DiskFullError, match="is full"):
        agent.submit("refused")
    refused(agent, "run", "refused", env={"PERDURE_API_KEY": "a-new-key-to-hand-over"})
    crash_postgres(agent)
    disk.fill()
    refused(agent, "run", "refused")
    if restart:
        agent.cli("down")
        disk.fill()
        refused(agent, "up")

    disk.free()
    (agent.workspace / "go").touch()
    agent.cli("up")
    ended = {text: agent.wait(turn) for text, turn in accepted.items()}
    assert {turn.status for turn in ended.values()} == {"completed"}
    assert [len(agent.events(turn, "end")) for turn in ended.values()] == [1] * len(ended)
    assert sorted(starts.read_text().splitlines()) == sorted(accepted)
    # The command that ended meanwhile had no room for its output.
    assert all("finished" in ended[text].reply for text in ("running", "queued", "thinking"))
    assert len(agent.sql("SELECT 1 FROM turns")) == len(accepted)
    model.script(say("room again"))
    assert agent.run().reply == "room again"

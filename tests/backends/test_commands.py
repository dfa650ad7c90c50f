"""backends, sandboxes, attach, worker and service, and the settings behind them."""

import json
import os
import plistlib
import shutil
import signal
import subprocess
import sys

import pytest

from perdure.cli import service
from perdure.core import settings
from perdure.core.errors import SettingsError
from perdure.core.home import Home
from perdure.infra import programs, stack
from perdure.infra.units import unit_for
from tests.support.model import echo_results, sh
from tests.support.stack import Agent, Stack, until

HELD = "echo x >> starts; until [ -e go ]; do sleep 0.05; done; echo done"


@pytest.mark.parametrize(
    "table, complaint",
    [
        ('kind = "dockr"', "did you mean 'docker'"),
        ('image = "x"', "kind is missing"),
        ('kind = "docker"\nimgae = "x"', "did you mean 'image'"),
        ('kind = "docker"\nmounts = ["data"]', "HOST_PATH:SANDBOX_PATH"),
        ('kind = "ssh"', "host: Field required"),
        ('kind = "ssh"\nhost = "a"\npassword = "b"', "secrets belong in .env"),
        ('kind = "modal"\nenv = {GITHUB_TOKEN = "abc"}', "GITHUB_TOKEN looks like a secret"),
        ("idle_minutes = nan", "idle_minutes"),
    ],
)
def test_a_slip_in_a_backend_is_explained(table, complaint):
    with pytest.raises(SettingsError, match=complaint):
        settings.parse(f"[backends.box]\n{table}")


def test_backends_are_listed_and_tried_and_leave_nothing(agent):
    agent.configure(backends={"hpc": {"kind": "singularity", "image": "a.sif", "program": "/no/apptainer"}})
    assert [(row["name"], row["default"]) for row in agent.json("backends", "list")] == [
        ("local", True),
        ("hpc", False),
    ]
    local, hpc = agent.json("backends", "test", code=1)
    assert local["ok"] and "is not installed" in hpc["detail"]
    assert "did you mean 'hpc'" in agent.cli("backends", "test", "hcp", code=2).stderr
    assert not agent.sandboxes()


def test_an_abandoned_local_shell_is_cleared_and_the_workspace_kept(agent):
    agent.use(sh("touch mine"))
    state = agent.home.path / "sandboxes" / agent.sandboxes()[0]["id"]
    assert state.is_dir()
    agent.tidy("31 days")
    until(lambda: not state.exists())
    assert (agent.workspace / "mine").exists()


def test_another_owner_cannot_reach_a_sandbox(agent):
    session = agent.run().session
    for command in (["rm", session], ["cp", f"{session}:.", "out"]):
        assert "No sandbox" in agent.cli("sandboxes", *command, code=2, env={"PERDURE_OWNER": "other"}).stderr


def test_attach_follows_the_running_turn(agent, model):
    model.script(sh(HELD), echo_results)
    turn = agent.submit()
    command = [sys.executable, "-m", "perdure", "attach", "--json"]
    with subprocess.Popen(command, env=agent.environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as attached:
        assert b"terminal" in attached.stderr.readline()
        (agent.workspace / "go").touch()
        ended = json.loads(attached.communicate()[0])
    assert (ended["turn"], ended["reply"]) == (turn.turn, "done\n")


def test_work_bound_to_another_host_waits_for_it_and_says_so(agent, model, tmp_path):
    far = Agent(Stack(tmp_path / "far"), model, tmp_path / "there", agent.owner)
    shared = {
        "PERDURE_DATABASE_URL": stack.database_url(agent.home),
        "PERDURE_TEMPORAL_ADDRESS": agent.stack.services["temporal"]["address"],
    }

    def worker():
        return subprocess.Popen(
            [sys.executable, "-m", "perdure", "worker", "--host", "far"], env=far.environment(**shared)
        )

    model.script(sh(HELD), echo_results)
    process = worker()
    try:
        until(lambda: stack.status(far.home)["running"])
        turn = far.submit()
        until((far.workspace / "starts").exists)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
        until(
            lambda: agent.sql(
                "SELECT 1 FROM events WHERE turn_id = %s AND data->>'text' LIKE 'Waiting for far%%'", turn.turn
            ),
            120,
        )
        assert "is on far" in agent.cli("sandboxes", "stop", turn.session, code=2).stderr
        (far.workspace / "go").touch()
        process = worker()
        assert agent.wait(turn).reply == "done\n"
        assert (far.workspace / "starts").read_text() == "x\n"
        far.client.request("DELETE", f"/v1/sandboxes/{turn.session}")
    finally:
        process.terminate()
        process.wait()
        far.client.close()


@pytest.fixture
def ordinary_user(tmp_path, monkeypatch):
    """Units go to a scratch home, and the service manager is a script that records its calls."""
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-0123456789")
    for name in ("systemctl", "loginctl", "launchctl"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "{name} $*" >> "{tmp_path}/calls"\n')
        (tmp_path / name).chmod(0o755)
    return Home.find(tmp_path / '100% "my" home')


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_the_cache_is_in_the_xdg_folder_on_every_system(ordinary_user, tmp_path, monkeypatch, platform):
    monkeypatch.setattr("sys.platform", platform)
    monkeypatch.delenv("PERDURE_CACHE", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert programs.cache() == tmp_path / ".cache/perdure"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    assert programs.cache() == tmp_path / "other/perdure"


def test_the_systemd_unit_goes_to_the_xdg_folder(ordinary_user, tmp_path, monkeypatch):
    assert unit_for(ordinary_user, "linux").path.parent == tmp_path / ".config/systemd/user"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "other"))
    assert unit_for(ordinary_user, "linux").path.parent == tmp_path / "other/systemd/user"


def test_the_systemd_unit_is_installed_and_removed(ordinary_user, tmp_path):
    unit = unit_for(ordinary_user, "linux")
    unit.install()
    text = unit.path.read_text()
    assert '100%% \\"my\\" home"' in text and "KillMode=process" in text and "a-key" not in text
    assert f"--user enable --now {unit.name}\nloginctl enable-linger" in (tmp_path / "calls").read_text()
    if shutil.which("systemd-analyze"):
        checked = subprocess.run(["systemd-analyze", "verify", unit.path], capture_output=True, text=True)
        assert unit.name not in checked.stderr and checked.returncode == 0
    assert unit.uninstall() and not unit.path.exists() and not unit.uninstall()


def test_the_launchd_job_lets_commands_outlive_it(ordinary_user, tmp_path):
    unit = unit_for(ordinary_user, "darwin")
    unit.install()
    job = plistlib.loads(unit.path.read_bytes())
    assert job["AbandonProcessGroup"] and job["EnvironmentVariables"]["PERDURE_HOME"] == str(ordinary_user.path)
    assert "launchctl bootstrap gui/" in (tmp_path / "calls").read_text()


def test_a_unit_keeps_proxies_and_the_ssh_agent_but_shows_no_password(ordinary_user, monkeypatch, capsys):
    monkeypatch.setenv("https_proxy", "http://proxy.example:3128")
    monkeypatch.setenv("ALL_PROXY", "socks5://me:hunter2hunter2@proxy.example")
    monkeypatch.setenv("SSH_AUTH_SOCK", "/run/agent.sock")
    monkeypatch.setenv("PERDURE_HOME", str(ordinary_user.path))
    monkeypatch.setattr(service.stack, "prepare", lambda home: None)
    service.install()
    unit = unit_for(ordinary_user)
    text = unit.path.read_text()
    assert "https_proxy=http://proxy.example:3128" in text and "SSH_AUTH_SOCK=/run/agent.sock" in text
    assert "hunter2" not in text and "hunter2" in ordinary_user.dotenv.read_text()
    assert "ssh-agent" in capsys.readouterr().err

    assert not unit.advice_if_outdated()
    monkeypatch.setattr(sys, "executable", "/moved/bin/python")
    assert "perdure service install" in unit.advice_if_outdated()

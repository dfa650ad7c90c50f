"""Commands under the real bubblewrap."""

import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from perdure.infra import bubblewrap
from tests.support.model import call, echo_results, sh
from tests.support.stack import until


@pytest.fixture(scope="module", autouse=True)
def _can_confine():
    try:
        bubblewrap.find()
    except bubblewrap.CannotConfineError as error:
        pytest.skip(str(error))


@pytest.fixture
def elsewhere():
    """A folder of the user's that is not in /tmp, of which a confined command has its own."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def confine(agent, **settings):
    agent.configure(agent={"backend": "safe"}, backends={"safe": {"kind": "local", "confine": True, **settings}})


def test_only_the_workspace_its_own_tmp_and_named_folders_are_written_and_nothing_is_asked(agent, elsewhere):
    for name in ("photos", "shared", "keys"):
        (elsewhere / name).mkdir()
    (elsewhere / "photos/photo.jpg").write_text("photo")
    (elsewhere / "keys/key").write_text("key")
    (agent.workspace / "way out").symlink_to(elsewhere / "photos")
    confine(agent, writable=[str(elsewhere / "shared")], hidden=[str(elsewhere / "keys")])
    own = f"/tmp/{agent.owner}"
    settings = "test -w /proc/sys/kernel/core_pattern"
    removed, unmounted, written, linked, _, kept, tool = agent.use(
        sh(f"find {elsewhere}/photos | xargs rm -r"),
        sh(
            f"umount keys; {settings} || unshare -Upf --mount-proc {settings} || cat keys/key || echo hidden",
            workdir=str(elsewhere),
        ),
        call("write_file", path=f"{elsewhere}/photos/new", content="x"),
        sh("echo x > 'way out/new'"),
        sh(f"echo private > {own}; echo named > {elsewhere}/shared/a; mkdir build; rm -rf build; echo in > a"),
        sh(f"cat {own} a {elsewhere}/photos/photo.jpg >>/dev/stdout"),
        call("write_file", path=f"{elsewhere}/shared/b", content="x"),
    )
    assert "Read-only file system" in removed and "give the terminal `outside`" in removed
    assert unmounted.endswith("hidden\n")
    assert "outside the confinement" in written and "Read-only" in linked and tool.startswith("Wrote")
    assert kept == "private\nin\nphoto"
    assert os.listdir(elsewhere / "photos") == ["photo.jpg"] and not os.path.exists(own)
    assert sorted(os.listdir(elsewhere / "shared")) == ["a", "b"]
    assert "write only to the workspace" in agent.model.requests[-1].messages[0]["content"]


def test_the_home_its_sockets_and_the_users_keys_are_hidden_even_inside_the_workspace(fresh, elsewhere, monkeypatch):
    agent = fresh
    user = agent.workspace
    (user / ".config/gh").mkdir(parents=True)
    (user / ".config/gh/hosts.yml").write_text("the token")
    (user / ".netrc").write_text("the token")
    monkeypatch.setenv("PERDURE_CACHE", str(bubblewrap.programs.cache()))
    monkeypatch.setenv("HOME", str(user))
    confine(agent)
    agent.home.dotenv.write_text("NOTE='the token'\n")
    agent.stack.up()
    worker = agent.stack.services["worker"]["pid"]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(elsewhere / "agent.sock"))
        listener.listen()
        results = agent.use(
            sh("cat ~/.netrc ~/.config/gh/hosts.yml"),
            sh("mv ~/.config moved"),
            sh(f"cat moved/gh/* {agent.home.dotenv} /proc/*/root{agent.home.dotenv} /proc/{worker}/environ"),
            call("read_file", path=str(agent.home.config)),
            sh(f"test -S {elsewhere}/agent.sock || test -S {agent.home.control_socket} || echo no sockets"),
            directory=str(agent.home.path.parent),
            profile={"risky": "allow"},
        )
    assert not any("the token" in result for result in results)
    assert "There is no file" in results[3] and results[4] == "no sockets\n"


@pytest.mark.skipif(not shutil.which("busybox"), reason="there is no BusyBox")
def test_without_the_network_commands_reach_only_each_other(agent):
    confine(agent, network=False)
    port = agent.model.url.split(":")[2].split("/")[0]
    server = "busybox httpd -f -p 127.0.0.1:8000"
    cut, _, served, pushed, killed = agent.use(
        sh(f"echo > /dev/tcp/127.0.0.1/{port}"),
        sh(f"echo page > index.html; {server} >/dev/null 2>&1 &"),
        sh("until busybox wget -qO- 127.0.0.1:8000 2>/dev/null; do sleep 0.1; done"),
        sh("git push --force"),
        sh("pkill busybox && echo killed"),
    )
    assert "refused" in cut and served == "page\n" and "Exit code" in pushed and killed == "killed\n"


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_pip_git_pytest_and_a_compiler_work(agent):
    (agent.workspace / "a.c").write_text('#include <stdio.h>\nint main() { puts("compiled"); }\n')
    (agent.workspace / "test_a.py").write_text("def test_a(tmp_path):\n    (tmp_path / 'a').touch()\n")
    confine(agent, readable=[sys.prefix, sys.base_prefix])
    compiled, committed, tested, installed = agent.use(
        sh("cc a.c && ./a.out"),
        sh("git init -q && git add a.c && git -c user.name=a -c user.email=a@example.com commit -m first"),
        sh(f"{sys.executable} -m pytest -q"),
        sh(f"{sys.executable} -m venv v && . v/bin/activate && pip cache dir && deactivate && echo ${{VIRTUAL_ENV-}}"),
    )
    assert compiled == "compiled\n" and "1 file changed" in committed and "1 passed" in tested
    assert installed == "/tmp/.cache/pip\n\n"


def test_what_a_checkpoint_cannot_bring_back_is_still_asked(agent, elsewhere):
    confine(agent, writable=[str(elsewhere)])
    (agent.workspace / ".gitignore").write_text("build\n*.csv\n")
    for name in ("build/a", "data/readme", "data/survey.csv", "clone/.git/HEAD"):
        (agent.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (agent.workspace / name).touch()
    asked = ["rm -rf .git", f"rm -r {elsewhere}/a", "git stash drop", "git push -f", "cat .env", "rm -rf $PWD"]
    asked += ["rm -rf clone", "rm -r d*"]
    free = ["git reset --hard", "rm -rf build", "mkdir own; touch own/a.csv", "rm -r own"]
    results = agent.use(*map(sh, asked + free), profile={"risky": "deny"})
    assert ["Denied" in result for result in results] == [True] * len(asked) + [False] * len(free)
    assert "removes data/survey.csv, which no checkpoint holds" in results[len(asked) - 1]
    agent.configure(checkpoints={"enabled": False})
    assert "Denied" in agent.use(sh("rm -rf build"), profile={"risky": "deny"})[0]


def test_a_command_asks_to_run_outside_and_inherits_nothing_from_inside(agent, elsewhere):
    confine(agent)
    agent.configure(approvals={"allow": ["*"]})
    leaving = sh(f'echo "${{PWD##*/}} $PLANTED" > {elsewhere}/a', outside="It must write there")
    agent.model.script(sh("mkdir sub; cd sub; export PLANTED=1"), leaving, echo_results)
    turn = agent.submit()
    approval = agent.approval()
    assert "outside the confinement" in approval["reason"] and "It must write there" in approval["reason"]
    assert not (elsewhere / "a").exists()
    agent.client.approve(approval["id"])
    agent.wait(turn)
    assert (elsewhere / "a").read_text() == "sub \n"

    confine(agent, outside="never")
    assert "lets no command run outside" in agent.use(leaving, profile={"risky": "allow"})[0]


@pytest.mark.parametrize("outside", ["", "A reason"])
def test_a_command_starts_once_outlives_the_worker_and_is_killed_by_a_stop(agent, outside):
    confine(agent)
    log = agent.workspace / "log"
    waiting = sh("echo start >> log; until [ -e go ]; do sleep 0.1; done; echo end", outside=outside)
    agent.model.script(waiting, sh("while :; do echo more >> log; sleep 0.05; done", outside=outside))
    turn = agent.submit(profile={"risky": "allow"})
    until(log.exists)
    if not outside:
        agent.stack.kill("worker")
    (agent.workspace / "go").touch()
    until(lambda: "more" in log.read_text())
    assert agent.model.requests[-1].results == ["end\n"] and log.read_text().count("start") == 1
    agent.client.stop(turn.turn)
    log.unlink()
    agent.use(sh("sleep 0.3"))
    assert not log.exists()


def test_where_it_cannot_work_nothing_runs_and_a_new_home_says_so(fresh, tmp_path):
    refusing = tmp_path / "bin/bwrap"
    refusing.parent.mkdir()
    refusing.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n")
    refusing.chmod(0o755)
    path = {"PATH": f"{refusing.parent}:{os.environ['PATH']}"}
    confine(fresh)
    fresh.model.script(sh("touch ran"), echo_results)
    said = fresh.cli("run", "go", env=path).stdout
    assert "No permissions to create new namespace" in said and "backends.safe.confine false" in said
    assert not (fresh.workspace / "ran").exists()
    assert "BAD confined" in fresh.cli("doctor", "--offline", env=path, code=1).stdout

    for variables, is_confined in ((path, False), ({}, True)):
        home = tmp_path / f"new-{is_confined}"
        choice = ("model", "custom/a", "--base-url", fresh.model.url)
        told = fresh.cli(*choice, env=variables | {"PERDURE_HOME": str(home)}).stderr
        assert ("confine = true" in (home / "config.toml").read_text()) == is_confined
        assert ("unconfined" in told) != is_confined


@pytest.mark.skipif(os.geteuid() != 0, reason="only root sees into another user's closed folder")
def test_a_socket_in_another_users_closed_folder_does_not_keep_commands_from_running(agent, elsewhere):
    elsewhere.chmod(0o755)
    (closed := elsewhere / "closed").mkdir(mode=0o700)
    shutil.chown(closed, "nobody")
    confine(agent)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(closed / "server.sock"))
        assert agent.tool("terminal", command=f"test -S {closed}/server.sock || echo hidden") == "hidden\n"

import base64
import os
import subprocess
from types import SimpleNamespace

import paramiko
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.backends import ssh_route
from perdure.backends.sandbox import SandboxSpec, SandboxUnavailableError
from perdure.backends.ssh import SshSandbox
from perdure.core.home import Home
from perdure.core.settings.backends import SshBackend
from tests.backends.hosts import run
from tests.support.model import call, echo_results, sh
from tests.support.programs import program
from tests.support.stack import until


def sandbox(**settings):
    return SshSandbox(
        SandboxSpec("direct", "owner", "box", SshBackend(**settings), "", Home.find(), SimpleNamespace(get={}.get))
    )


def trial(agent):
    return agent.client.request("POST", "/v1/backends/ssh/test")


def test_the_whole_output_arrives_across_a_cut_connection_and_a_restarted_server(agent, model, sshd):
    agent.work_on("ssh")
    folder = sshd.home / f"work {agent.owner}"
    model.script(
        sh("echo x >> starts; seq 1 500; until [ -e go ]; do sleep 0.1; done; seq 501 1000; touch done"), echo_results
    )
    turn = agent.submit()
    until((folder / "starts").exists)
    sshd.stop()
    try:
        until(lambda: agent.sql("SELECT 1 FROM events WHERE turn_id = %s AND data->>'text' LIKE '%%SSH%%'", turn.turn))
        (folder / "go").touch()
        until((folder / "done").exists)
    finally:
        sshd.start()
    assert agent.wait(turn).reply.split() == [str(n) for n in range(1, 1001)]
    assert (folder / "starts").read_text() == "x\n"


def test_more_sessions_than_sshd_allows_channels_share_one_connection(agent, model, sshd):
    agent.work_on("ssh")
    before = sshd.logins()
    model.script(sh("sleep 1; echo hi"), echo_results)
    assert {agent.wait(turn).reply for turn in [agent.submit() for _ in range(12)]} == {"hi\n"}
    assert sshd.logins() - before <= 1


def test_a_new_host_is_refused_until_it_is_trusted_and_a_changed_key_always(agent, sshd, tmp_path):
    agent.work_on("ssh", known_hosts=str(tmp_path / "new"))
    assert "perdure backends trust ssh" in agent.tool("terminal", command="true")
    fingerprint = run("ssh-keygen", "-lf", sshd.folder / "host.pub").split()[1]
    assert fingerprint in agent.cli("backends", "trust", "ssh", code=2).stderr
    assert "Nothing was trusted" in agent.cli("backends", "trust", "ssh", "--fingerprint", "SHA256:x", code=2).stderr
    agent.cli("backends", "trust", "ssh", "--fingerprint", fingerprint)
    assert trial(agent)["ok"]

    (tmp_path / "changed").write_text(f"[127.0.0.1]:{sshd.port} {(sshd.folder / 'key.pub').read_text()}")
    agent.work_on("ssh", known_hosts=str(tmp_path / "changed"))
    assert "has changed" in agent.cli("backends", "trust", "ssh", "--fingerprint", fingerprint, code=1).stderr


@pytest.mark.parametrize("wrong, complaint", [("host", "accepted no key"), ("absent", "There is no key file")])
def test_a_wrong_key_is_named(agent, sshd, wrong, complaint):
    agent.work_on("ssh", key_file=str(sshd.folder / wrong))
    assert complaint in trial(agent)["detail"]


def test_ssh_config_with_an_include_a_jump_host_hashed_names_and_an_agent(sshd, tmp_path, loop, monkeypatch):
    (tmp_path / "hosts").write_text(f"@cert-authority * {(sshd.folder / 'key.pub').read_text()}")
    (tmp_path / "hashed").write_text(sshd.known_hosts.read_text())
    run("ssh-keygen", "-H", "-f", tmp_path / "hashed")
    (tmp_path / "more.conf").write_text("Host far\n  ProxyJump gate\n")
    (tmp_path / "config").write_text(
        f"Include *.conf\nHostName 127.0.0.1\nPort {sshd.port}\nIdentityFile {tmp_path}/none\n"
        f"UserKnownHostsFile {tmp_path}/hosts {tmp_path}/hashed\n"
    )
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
    monkeypatch.chdir(tmp_path)
    with subprocess.Popen([program("ssh-agent"), "-D", "-a", "agent"], stdout=subprocess.DEVNULL) as keys:
        try:
            until(lambda: os.path.exists("agent"))
            run("ssh-add", sshd.key)
            before = sshd.logins()
            assert (
                loop.run(
                    sandbox(kind="ssh", host="far", ssh_config=str(tmp_path / "config")).run(["echo", "hi"])
                ).stdout
                == b"hi\n"
            )
            assert sshd.logins() == before + 2
        finally:
            keys.terminate()


@pytest.mark.parametrize("text", ["Include config", "Host *\nProxyJump other", "Port many", 'Include "open'])
def test_a_broken_ssh_config_is_named(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(ssh_route.SandboxError, match=r"Cannot use .*config"):
        ssh_route.route(SshBackend(kind="ssh", host="far", ssh_config="config"), Home(tmp_path))


@pytest.mark.parametrize(
    ("error", "cause"),
    [(EOFError(), "the connection closed"), (paramiko.ChannelException(1, "Prohibited"), "refused a channel")],
)
def test_a_connection_that_fails_names_its_cause(tmp_path, loop, monkeypatch, error, cause):
    def fail(*_):
        raise error

    monkeypatch.setattr(ssh_route, "_link", fail)
    remote = sandbox(kind="ssh", host="far", ssh_config=str(tmp_path / "none"), known_hosts=str(tmp_path / "none"))
    with pytest.raises(SandboxUnavailableError, match=f"Cannot reach far over SSH: .*{cause}"):
        loop.run(remote.run(["true"]))


def test_any_argument_and_input_arrive_as_they_are(sshd, loop):
    remote = sandbox(**sshd.settings)

    @given(st.text(st.sampled_from("a '\"\n\\$`n;é\t!")), st.binary())
    def check(argument, data):
        done = loop.run(remote.run(["sh", "-c", f'printf %s "$1"; head -c {len(data)}', "sh", argument], data))
        assert done.stdout == argument.encode() + data

    check()


def test_what_the_host_prints_at_login_is_no_part_of_a_commands_output(sshd, loop):
    done = loop.run(sandbox(**sshd.settings).run(["sh", "-c", "echo out; echo err >&2"]))
    assert (done.stdout, done.stderr) == (b"out\n", b"err\n")


def test_after_an_idle_spell_only_a_skills_changed_files_are_uploaded(agent, sshd):
    def publish(script):
        files = {"scripts/go.sh": script, "assets/big": b"unchanged"}
        encoded = {path: base64.b64encode(content).decode() for path, content in files.items()}
        agent.client.request("POST", "/v1/skills", {"text": "---\nname: s\ndescription: d\n---\nb", "files": encoded})

    def uploads():
        found = {path.name: path.stat() for path in sshd.home.glob("**/skills/by-hash/*")}
        return {(name, each.st_ino, each.st_mtime_ns) for name, each in found.items()}

    agent.work_on("ssh")
    session, run_it = agent.run().session, call("skill_run", name="s", script="go.sh")
    publish(b"echo one")
    assert agent.use(run_it, session=session) == ["one\n"]
    before = uploads()
    agent.tidy("6 minutes")
    until(lambda: agent.sandboxes()[0]["state"] != "awake")
    publish(b'echo two $(cat "$SKILL_DIR/assets/big")')
    assert agent.use(run_it, session=session) == ["two unchanged\n"]
    assert before < uploads() and (len(before), len(uploads())) == (2, 3)

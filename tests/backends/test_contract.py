"""What every backend must do, seen from the model's side."""

import random

import pytest

from perdure.backends.registry import KINDS
from tests.support.model import call, echo_results, sh
from tests.support.stack import until

EVERY_KIND = [kind for kind in KINDS if kind != "apptainer"]
HELD = "echo started >> starts; echo before; until [ -e go ]; do sleep 0.1; done; echo after"
ODD_NAME = "-a 'b\" $(c) *;\\ é北\n.txt"


@pytest.fixture(params=EVERY_KIND)
def kind(request, agent):
    agent.work_on(request.param)
    return request.param


def running(agent, turn):
    """Wait until the turn's command has written something."""
    until(lambda: agent.sql("SELECT 1 FROM commands WHERE turn_id = %s", turn.turn))
    until(lambda: agent.sh(turn.session, "cat starts"))


def test_exit_codes_output_directory_and_exports(agent, kind):
    failed, _, kept, binary, huge, _, gone = agent.use(
        sh("echo out; echo err >&2; exit 7"),
        sh("mkdir 'a b'; cd 'a b'; export A='x\n\"y'"),
        sh('echo "${PWD##*/}|$A|$MODAL_TOKEN_SECRET$VERCEL_TOKEN$DAYTONA_API_KEY"'),
        sh(r"printf 'a\0b\377é'"),
        sh("echo first; yes 0123456789 | head -c 9000000; echo last"),
        sh('rmdir "$PWD"'),
        sh("echo here"),
    )
    assert failed == "out\nerr\n[Exit code 7.]"
    assert kept == 'a b|x\n"y|\n'
    assert binary == "a\ufffdb\ufffdé"
    assert huge.startswith("first\n0123456789\n") and "last\n[" in huge
    assert huge.endswith("/output.]")  # where the middle is
    assert "no longer exists; back in the workspace" in gone and gone.endswith("here\n")


def test_files_with_odd_names_and_any_bytes(agent, kind, tmp_path):
    _, read, listed = agent.use(
        call("write_file", path=ODD_NAME, content="héllo\n"), call("read_file", path=ODD_NAME), sh("cat ./-a*")
    )
    assert "héllo" in read and listed == "héllo\n"
    [box] = agent.sandboxes()
    data = random.Random(0).randbytes(5_000_000)
    (tmp_path / "in/.empty").mkdir(parents=True)
    (tmp_path / "in" / ODD_NAME).write_bytes(data)
    (tmp_path / "in/run").touch(0o755)
    assert agent.json("sandboxes", "cp", tmp_path / "in", f"{box['session']}:") == {"files": 2, "bytes": len(data)}
    agent.cli("sandboxes", "cp", f"{box['id']}:in", tmp_path / "out")
    assert (tmp_path / "out" / ODD_NAME).read_bytes() == data
    assert (tmp_path / "out/.empty").is_dir() and (tmp_path / "out/run").stat().st_mode & 0o100


def test_a_timeout_and_a_stop_kill_the_whole_command(agent, model, kind):
    stubborn = "(trap '' TERM; exec sleep 600) & echo $! >> pids; echo early; echo >> starts; wait"
    [timed_out] = agent.use(sh(stubborn, timeout=1))
    assert timed_out.startswith("early\n") and "Killed at its timeout" in timed_out
    session = agent.sandboxes()[0]["session"]
    agent.sh(session, "rm starts")
    model.script(sh(stubborn), echo_results)
    turn = agent.submit(session=session)
    running(agent, turn)
    assert agent.client.stop(turn.turn).status == "cancelled"
    assert "Stopped before it finished" in agent.client.session(session)["messages"][-1]["content"]
    alive = 'for pid in $(cat pids); do grep -qs "^State:.[RS]" /proc/$pid/status && echo alive || echo dead; done'
    assert agent.sh(session, alive) == "dead\ndead\n"


def test_a_lost_sandbox_is_made_again_and_its_command_is_not(agent, model, kind):
    model.script(sh("export A=1"), sh("echo started >> starts; sleep 120"), sh('echo "A=$A"'), echo_results)
    turn = agent.submit()
    running(agent, turn)
    agent.loop.run(agent.behind_its_back(turn.session).destroy())
    assert agent.wait(turn).reply.endswith("A=\n")
    assert "outcome is unknown" in model.requests[-2].results[0]
    assert agent.sh(turn.session, "cat starts") in ("", "started\n")
    agent.use(sh("true"), session=turn.session)
    heard = [str(message["content"]) for message in model.requests[-1].messages if message["role"] != "assistant"]
    assert sum("The sandbox was lost" in text for text in heard) == 1


def test_files_and_exports_outlast_a_hibernation(agent, kind):
    agent.use(sh("echo kept > file; export A=1"))
    [box] = agent.sandboxes()
    assert agent.client.request("POST", f"/v1/sandboxes/{box['id']}/stop")["state"] == "stopped"
    assert agent.use(sh("cat file; echo $A"), session=box["session"]) == ["kept\n1\n"]
    assert "sandbox" not in agent.model.requests[-1].user


def test_every_backend_attaches_again_after_the_worker_is_killed(agent, model):
    model.script(sh(HELD), echo_results)
    turns = {}
    for kind in EVERY_KIND:
        try:
            agent.work_on(kind)
        except pytest.skip.Exception:
            continue
        turns[kind] = agent.submit()
    for turn in turns.values():
        running(agent, turn)
    agent.stack.kill("worker")
    for turn in turns.values():
        agent.sh(turn.session, "touch go")
    for kind, turn in turns.items():
        assert (kind, agent.wait(turn).reply) == (kind, "before\nafter\n")
        assert (kind, agent.sh(turn.session, "cat starts")) == (kind, "started\n")


def test_a_turn_is_rewound(agent, kind):
    agent.model.script(
        sh("mkdir 'a b'; echo one > 'a b/c'; echo 'log' > .gitignore; ln -s 'a b/c' l; ls"), echo_results
    )
    session = agent.run().session
    agent.use(sh("echo two > 'a b/c'; rm l; echo a | tee new log"), session=session)
    assert "-one\n+two\n" not in agent.client.sessions.diff(session).diff  # the session made that file
    done = agent.client.sessions.rewind(session)
    assert (done.restored, done.removed, done.kept, done.notes) == (["a b/c", "l"], ["new"], [], [])
    assert agent.use(sh("cat l; ls"), session=session) == ["one\na b\nl\nlog\n"]

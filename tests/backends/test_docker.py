import asyncio
import json

import pytest

from perdure.backends.sandbox import SandboxUnavailableError
from tests.backends.hosts import run
from tests.support.model import echo_results, sh
from tests.support.stack import until


@pytest.fixture(autouse=True)
def _on_docker(agent):
    agent.work_on("docker")


def containers(agent, *options):
    return run("docker", "ps", "-q", *options, "--filter", f"label=perdure.owner={agent.owner}").split()


def test_the_container_is_confined(agent, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/file").write_text("shared\n")
    agent.work_on(
        "docker", network=False, memory_mb=64, processes=50, cpus=1, user="1234", mounts=[f"{tmp_path}/data:/data:ro"]
    )
    rights, files = agent.use(
        sh("grep -E 'CapBnd|NoNewPrivs' /proc/self/status; ls /sys/class/net | grep eth; true"),
        sh("cat /data/file; touch own /data/new; ls"),
    )
    assert rights.split() == ["CapBnd:", "0000000000000000", "NoNewPrivs:", "1"]
    assert files == "shared\ntouch: /data/new: Read-only file system\nown\n"
    limits = json.loads(run("docker", "inspect", *containers(agent)))[0]["HostConfig"]
    assert (limits["Memory"], limits["PidsLimit"], limits["NanoCpus"]) == (64 << 20, 50, 10**9)


def test_a_container_removed_between_commands_is_made_again_with_its_workspace(agent):
    def remove(_):
        run("docker", "rm", "-f", *containers(agent))
        return sh("cat file /other")

    _, told, later = agent.use(sh("echo kept > file; echo > /other"), remove, sh("echo later"), yes=True)
    assert told.startswith("[The sandbox was lost") and "kept\n" in told and "No such file" in told
    assert later == "later\n"


def test_a_paused_container_is_waited_for_and_left_paused(agent, model):
    model.script(sh("echo before; until [ -e go ]; do sleep 0.1; done; echo after"), echo_results)
    turn = agent.submit()
    until(lambda: agent.sql("SELECT FROM commands WHERE turn_id = %s", turn.turn))
    [container] = containers(agent)
    sandbox = agent.behind_its_back(turn.session)

    async def pause_under_a_short_command():
        # Docker itself hangs if a pause meets an exec that is just starting, such as one of the worker's polls.
        with agent.stack.frozen("worker"):
            short = asyncio.create_task(sandbox.run(["sh", "-c", "touch begun; sleep 7"], timeout=5))
            await asyncio.to_thread(until, lambda: "begun" in run("docker", "exec", container, "ls", "/"))
            run("docker", "pause", container)
        await short

    with pytest.raises(SandboxUnavailableError, match="paused"):
        agent.loop.run(pause_under_a_short_command())
    with pytest.raises(SandboxUnavailableError, match="docker unpause"):
        agent.loop.run(sandbox.start())
    run("docker", "unpause", container)
    run("docker", "exec", container, "touch", "go")
    assert agent.wait(turn).reply == "before\nafter\n"


def test_a_resumed_session_keeps_its_backend_mount_and_directory(agent, tmp_path):
    agent.work_on("docker", mount_directory=True)
    agent.use(sh("mkdir d; cd d"))
    agent.configure(agent={"backend": "local"})
    session = agent.sandboxes()[0]["session"]
    assert agent.use(sh("pwd; touch made"), session=session, directory=str(tmp_path)) == ["/workspace/d\n"]
    assert (agent.workspace / "d/made").exists()


def test_ten_sessions_end_and_no_container_is_left(agent, model):
    model.script(sh("echo hi"), echo_results)
    turns = [agent.submit() for _ in range(10)]
    assert {agent.wait(turn).reply for turn in turns} == {"hi\n"} and len(containers(agent)) == 10
    agent.tidy("6 minutes")
    until(lambda: {box["state"] for box in agent.sandboxes()} == {"stopped"})
    assert not containers(agent)
    agent.sql("DELETE FROM sessions WHERE id = %s", turns[0].session)
    agent.tidy()
    until(lambda: len(containers(agent, "-a")) == 9)
    agent.tidy("31 days")
    until(lambda: not agent.sandboxes())
    assert not containers(agent, "-a")
    assert not run("docker", "volume", "ls", "-q", "--filter", f"label=perdure.owner={agent.owner}")
    agent.use(sh("true"), session=turns[1].session)
    assert "The sandbox was removed" in model.requests[-1].user


@pytest.mark.parametrize("folder, complaint", [("missing", "does not exist"), ("..", "holds Perdure's keys")])
def test_a_bad_mount_is_refused(agent, folder, complaint):
    agent.work_on("docker", mounts=[f"{agent.home.path / folder}:/data"])
    assert complaint in agent.json("backends", "test", "docker", code=1)["detail"]
    assert not containers(agent, "-a")

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from temporalio.worker import Replayer

from perdure.core.errors import SettingsError
from perdure.core.settings import parse
from perdure.workers.registered import WORKFLOWS
from tests.support.model import Raw, call, echo_results, say
from tests.support.stack import until

AWKWARD = {"command": sys.executable, "args": [str(Path(__file__).with_name("awkward_server.py"))]}
GIT = {"command": sys.executable, "args": ["-m", "mcp_server_git"]}


@pytest.fixture
def repo(agent):
    subprocess.run(["git", "init", "-q", "-b", "trunk", agent.workspace], check=True)
    (agent.workspace / "new.txt").touch()
    return {"repo_path": str(agent.workspace)}


def test_the_reference_git_server_is_added_filtered_used_and_removed(agent, repo):
    agent.cli("mcp", "add", "git", "--exclude", "git_commit", "--", GIT["command"], *GIT["args"])
    names = {each["name"] for each in agent.json("mcp", "test", "git")["tools"]}
    assert "mcp_git_git_status" in names and "mcp_git_git_commit" not in names
    found, status, hidden, reset, invalid = agent.use(
        call("find_tools", query="mcp git status"),
        call("call_tool", name="mcp_git_git_status", arguments=repo),
        call("mcp_git_git_commit", message="m", **repo),
        call("mcp_git_git_reset", **repo),
        call("mcp_git_git_status"),
        profile={"risky": "deny"},
    )
    assert "repo_path" in found and "On branch trunk" in status and "new.txt" in status
    assert "There is no tool" in hidden and "Denied" in reset and "repo_path" in invalid
    assert [each["name"] for each in agent.json("mcp", "list")] == ["git"]
    agent.cli("mcp", "rm", "git")
    assert "There is no tool" in agent.tool("mcp_git_git_status", **repo)


def test_a_worker_restart_during_a_second_turn_with_mcp_tools_replays(agent, model, repo):
    agent.configure(mcp={"git": GIT})
    status, release = call("mcp_git_git_status", **repo), threading.Event()
    model.script(status, echo_results)
    first = agent.run()
    model.script(status, Raw([lambda: release.wait(120), *status.chunks]), echo_results)
    second = agent.submit(session=first.session)
    until(lambda: len(model.requests) == 4)
    agent.stack.kill("worker")
    release.set()
    assert "On branch trunk" in agent.wait(second).reply

    async def replay():
        handle = (await agent.stack.temporal()).get_workflow_handle(f"turn-{second.turn}")
        await handle.result()
        history = await handle.fetch_history()
        await Replayer(workflows=WORKFLOWS).replay_workflow(history)

    asyncio.run(replay())
    assert agent.sql("SELECT epoch FROM turns WHERE id = %s", second.turn) == [{"epoch": 1}]


def test_a_server_that_hangs_crashes_or_is_killed_comes_back(agent):
    agent.configure(mcp={"odd": AWKWARD | {"timeout": 3}})
    log = agent.workspace / "log"
    first, hung, crashed, second = agent.use(
        call("mcp_odd_pid"), call("mcp_odd_hang", log=str(log)), call("mcp_odd_crash"), call("mcp_odd_pid")
    )
    assert "did not answer in time" in hung and "outcome is unknown" in crashed and log.read_text() == "called\n"
    os.kill(int(second), signal.SIGKILL)
    assert len({int(first), int(second), int(agent.tool("mcp_odd_pid"))}) == 3


def test_a_call_is_not_repeated_after_the_worker_is_killed(agent, model):
    agent.configure(mcp={"odd": AWKWARD})
    log = agent.workspace / "log"
    model.script(call("mcp_odd_hang", log=str(log)), echo_results)
    turn = agent.submit()
    until(log.exists)
    agent.stack.kill("worker")
    assert "outcome is unknown" in agent.wait(turn).reply and log.read_text() == "called\n"


def test_a_server_gets_only_its_own_keys_and_a_broken_one_harms_no_other(agent):
    agent.configure(mcp={"gone": {"command": "no-such-program"}, "mute": {"command": "cat", "connect_timeout": 1}})
    options = ["--env", "OWN_TOKEN=abcdefgh123", "--approve", "never"]
    agent.cli("mcp", "add", "odd", *options, "--", AWKWARD["command"], *AWKWARD["args"])
    own, other, listed, read, gone = agent.use(
        call("mcp_odd_variable", name="OWN_TOKEN"),
        call("mcp_odd_variable", name="PERDURE_DATABASE_URL"),
        call("mcp_resources", server="odd"),
        call("mcp_resources", server="odd", uri="notes://today"),
        call("mcp_gone_anything"),
    )
    assert (own[::-1], other[::-1], read) == ("abcdefgh123", "unset", "buy tea") and "notes://today" in listed
    assert "gone is not available" in gone and "mute is not available" in gone
    assert "abcdefgh123" not in agent.home.config.read_text()
    assert "no-such-program" in agent.cli("mcp", "test", "gone", code=1).stderr


def test_a_secret_in_the_settings_is_refused():
    with pytest.raises(SettingsError, match=r"Authorization holds a secret"):
        parse('[mcp.a]\nurl = "https://a.example"\nheaders = {Authorization = "Bearer abc"}')


def test_streamable_http_with_a_token_an_approval_and_a_restart(agent, model):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        agent.cli("mcp", "add", "web", url, "--header", "Authorization: Bearer made-up-token", "--approve", "writes")
        model.script(call("mcp_web_pid"), echo_results)
        for _ in range(2):
            with subprocess.Popen([sys.executable, *AWKWARD["args"], str(descriptor)], pass_fds=[descriptor]) as server:
                try:
                    turn = agent.submit()
                    agent.client.approve(agent.approval()["id"])
                    assert agent.wait(turn).reply == str(server.pid)
                finally:
                    server.kill()


def test_serve_offers_tasks_search_memory_and_skills(agent, model):
    from mcp import Client, StdioServerParameters

    model.script(say("The lighthouse is on Skerry."))
    (skill := agent.workspace / "brew").mkdir()
    (skill / "SKILL.md").write_text("---\nname: brew\ndescription: Make tea.\n---\nSteep for three minutes.\n")
    agent.client.request("POST", "/v1/skills/install", {"source": str(skill)})
    agent.client.request("POST", "/v1/memory", {"text": "Prefers green tea"})
    arguments = ["-m", "perdure", "mcp", "serve"]
    program = StdioServerParameters(
        command=sys.executable, args=arguments, env=agent.environment(), cwd=agent.workspace
    )

    async def use():
        async with Client(program) as client:

            async def text(tool, **given):
                return (await client.call_tool(tool, given)).content[0].text

            task = json.loads(await text("start_task", text="Where is it?", wait=0))
            assert "Skerry" in await text("get_task", turn=task["turn"], wait=100)
            assert "completed" in await text("stop_task", turn=task["turn"])
            assert task["session"] in await text("search_sessions", query="lighthouse")
            assert "green tea" in await text("list_memory")
            assert "Make tea." in await text("list_skills")
            assert "three minutes" in await text("read_skill", name="brew")
            assert "No turn" in await text("get_task", turn="none")

    asyncio.run(use())

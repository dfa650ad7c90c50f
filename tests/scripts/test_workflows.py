"""Workflows on a real stack."""

import json
import math
import threading

import pytest

from perdure.core.errors import ConflictError, NotFoundError, UsageError
from perdure.scripts import files
from tests.support.model import call, echo_results, refuse, say, sh
from tests.support.stack import until
from tests.support.workflows import ended, result_of, start, waiting_at


def goal_of(request):
    return request.user.splitlines()[-1]


def test_the_commands_start_show_signal_and_wait(agent):
    agent.model.respond = lambda request: say(f"about {goal_of(request)}")
    script = """import asyncio
answers = await asyncio.gather(*[agent(topic) for topic in inputs["topics"]])
await notify("halfway")
go = await wait_for("go")
await sleep(0.1)
{"z": answers, "a": go, "out": await tool("terminal", command="echo 北京")}
"""
    (agent.workspace / "survey.py").write_bytes(b"\xef\xbb\xbf" + script.replace("\n", "\r\n").encode())
    started = agent.json("workflow", "start", "survey.py", "--input", '{"topics": ["x", "y"]}')
    waiting_at(agent, started["workflow"], 4)

    shown = agent.cli("workflow", "show", "survey").stdout
    assert 'At line 4: go = await wait_for("go")' in shown and "Waits for the event go" in shown
    assert "Said: halfway" in shown and "220 tokens" in shown and "about y" in shown
    assert [each["status"] for each in agent.json("workflow", "list")] == ["waiting"]
    assert "is not JSON" in agent.cli("workflow", "signal", "go", "yes", code=2).stderr
    assert agent.json("workflow", "signal", "go", '{"b": 1}')["woken"] == [started["workflow"]]
    done = agent.json("workflow", "wait", started["workflow"])
    assert (done["status"], done["error"]) == ("completed", None)
    assert list(done["result"].items()) == [("z", ["about x", "about y"]), ("a", {"b": 1}), ("out", "北京\n")]


def test_a_mistake_starts_nothing(agent):
    (agent.workspace / "bad.py").write_text("await tool('terminal', command='touch ran')\nawait slep(1)\n")
    assert "line 2" in agent.cli("workflow", "start", "bad.py", code=2).stderr
    assert agent.client.workflows.list() == []


def test_failures_raise_where_the_script_can_catch_them(agent):
    agent.model.respond = lambda request: refuse(400, "no such luck")
    script = """
async def tried(call):
    try:
        return await call
    except (RuntimeError, TimeoutError) as error:
        return f"{type(error).__name__}: {error}"

[
    await tried(agent("x")),
    await tried(tool("read_file", path="missing")),
    await tried(tool("terminal", command="echo no; exit 3", check=True)),
    await tried(tool("terminal", command="echo no; exit 3")),
    await tried(tool("terminal", command="true")),
    await tried(wait_for("never", timeout=0.1)),
    await tried(ask("well?", timeout=0.1)),
]"""
    model, missing, checked, unchecked, silent, event, question = result_of(agent, script)
    assert model.startswith("RuntimeError") and "no such luck" in model
    assert missing.startswith("RuntimeError: read_file")
    assert (checked, unchecked, silent) == ("RuntimeError: terminal: no\n[Exit code 3.]", "no\n[Exit code 3.]", "")
    assert event.startswith("TimeoutError") and question.startswith("TimeoutError")


def test_an_answer_with_a_schema_comes_parsed_and_a_script_needs_no_model(agent):
    agent.model.respond = lambda request: say('{"n": 2}')
    assert result_of(agent, "(await agent('count', answer_schema={'type': 'object'}))['n'] + 1") == 3
    agent.home.config.unlink()
    assert result_of(agent, "1 + 1") == 2
    assert "model" in ended(agent, start(agent, "await agent('x')")).error


def test_questions_and_approvals_wait_without_expiring(agent):
    agent.configure(approvals={"timeout": 0.1})
    (agent.workspace / "old").mkdir()
    script = "name = await ask('Which?', ['old', 'new'])\nawait tool('terminal', command=f'rm -rf {name}', check=True)"
    workflow = start(agent, script)
    question = agent.approval()
    assert (question["subject"], question["choices"], question["expires_at"]) == ("Which?", ["old", "new"], None)
    assert f"perdure answer {question['id']}" in agent.cli("workflow", "show", workflow).stdout
    agent.client.answer(question["id"], "1")
    [wait] = waiting_at(agent, workflow, 2).waits
    assert (agent.workspace / "old").exists()
    agent.client.approve(wait.approval)
    assert ended(agent, workflow).status == "completed" and not (agent.workspace / "old").exists()


def test_a_question_outlasts_a_python_script_that_dies_beside_it(agent):
    script = """import asyncio
async def die():
    try:
        await tool("execute_code", code=inputs)
    except RuntimeError:
        await notify("died")
await asyncio.gather(ask("Well?"), die())"""
    code = "import os, perdure_tools as t\nt.terminal(f'kill -9 {os.getpid()}; sleep 300')"
    workflow = start(agent, script, code)
    until(lambda: "died" in agent.client.workflows.get(workflow).notices)
    assert "The script ended during terminal" in str(agent.client.workflows.get(workflow).notices)
    [question] = agent.client.approvals()
    agent.client.answer(question["id"], "Yes")
    assert ended(agent, workflow).result == ["Yes", None]


def test_a_script_has_only_the_tools_that_it_was_given(agent):
    for script in ("await tool('terminal', command='touch ran')", "await agent('x')"):
        assert "RuntimeError" in ended(agent, start(agent, script, tools=["files"])).error
    assert "needs the file tools" in ended(agent, start(agent, "await wait_for('file:/etc/hosts')", tools=[])).error
    assert not (agent.workspace / "ran").exists() and not agent.model.requests
    workflow = start(agent, "1")
    with pytest.raises(UsageError, match="takes no messages"):
        agent.submit(session=workflow)
    with pytest.raises(NotFoundError):
        agent.for_owner("another").client.workflows.get(workflow)


def test_events_are_kept_in_order_count_once_and_reach_every_subscriber(agent):
    signal = agent.client.workflows.signal
    assert signal("e", 1, key="first").woken == []
    assert signal("e", 1, key="first").duplicate
    signal("e", 2)
    early = start(
        agent, "a = [await wait_for('e'), await wait_for('e')]\nawait wait_for('pause')\n[*a, await wait_for('e')]"
    )
    waiting_at(agent, early, 2)
    late = start(agent, "await wait_for('e')")
    waiting_at(agent, late, 1)
    assert signal("e", 3).woken == [late]
    assert ended(agent, late).result == 3
    signal("pause", workflow=early)
    assert ended(agent, early).result == [1, 2, 3]


def test_a_file_is_watched_on_the_sessions_host_which_reports_only_a_later_change(agent):
    workflow = start(agent, "await wait_for('go')\nawait wait_for('file:notes', timeout=600)")
    waiting_at(agent, workflow, 1)
    agent.sql("UPDATE sessions SET host = 'far' WHERE id = %s", workflow)
    agent.client.workflows.signal("go")
    waiting_at(agent, workflow, 2)
    agent.sql("UPDATE sessions SET host = %s WHERE id = %s", agent.home.host(), workflow)
    [watched] = agent.sql("DELETE FROM watched_files WHERE owner = %s RETURNING host, stamp", agent.owner)
    assert watched["host"] == "far"
    assert not files.has_changed(watched["stamp"], files.Look("older", changed_at=1))
    assert files.has_changed(watched["stamp"], files.Look("newer", changed_at=math.inf))


def test_a_retry_reuses_what_did_not_change_even_what_ended_after_the_failure(agent):
    agent.model.respond = lambda request: say("answer")
    script = """import asyncio
async def mistake():
    await agent("think")
    return 1 / DIVISOR
await asyncio.gather(tool("terminal", command="echo x >> log; until [ -e free ]; do sleep 0.1; done"), mistake())"""
    workflow = start(agent, script.replace("DIVISOR", "0"))
    until(lambda: agent.sql("SELECT 1 FROM scripts WHERE workflow = %s AND error IS NOT NULL", workflow))
    with pytest.raises(ConflictError, match="still running"):
        agent.client.workflows.retry(workflow)
    (agent.workspace / "free").touch()
    assert ended(agent, workflow).error.startswith("Line 4: ZeroDivisionError")

    (agent.workspace / "mended.py").write_text(script.replace("DIVISOR", "2"))
    assert agent.json("workflow", "retry", workflow, "mended.py")["workflow"] == workflow
    assert ended(agent, workflow).result == ["", 0.5]
    assert (agent.workspace / "log").read_text() == "x\n" and len(agent.model.requests) == 1
    assert [each.reused for each in agent.client.workflows.get(workflow).calls] == [True, True]


def test_a_stop_ends_its_commands_sub_agents_and_questions(agent):
    agent.model.script(sh("touch agent; sleep 600"))
    script = (
        "import asyncio\nawait asyncio.gather(agent('x'), tool('terminal', command='touch tool; sleep 600'), ask('?'))"
    )
    workflow = start(agent, script)
    until(lambda: (agent.workspace / "agent").exists() and (agent.workspace / "tool").exists())
    assert agent.json("workflow", "stop", workflow)["status"] == "cancelled"
    until(lambda: not agent.sql("SELECT 1 FROM commands WHERE owner = %s AND finished_at IS NULL", agent.owner))
    until(lambda: not agent.sql("SELECT 1 FROM turns WHERE owner = %s AND finished_at IS NULL", agent.owner))
    assert agent.client.approvals() == []


def test_a_budget_holds_its_sub_agents(agent):
    agent.configure(model={"price": {"input": 1000.0, "output": 0.0}})
    workflow = start(agent, "[await agent(str(n)) for n in range(3)]", budget=0.2)
    approval = agent.approval()
    assert approval["kind"] == "budget" and len(agent.model.requests) == 2
    agent.client.approve(approval["id"])
    assert ended(agent, workflow).result == ["ok"] * 3
    assert agent.client.workflows.get(workflow).cost == pytest.approx(0.3)


def test_a_long_script_continues_as_new_with_its_sub_agent_and_command_at_work(agent):
    release = threading.Event()
    agent.model.respond = lambda request: release.wait(120) and say("late")
    script = """import asyncio
async def count():
    for n in range(170):
        await tool("current_time")
    await tool("write_file", path="counted", content="")
slow = tool("terminal", command="echo x >> log; until [ -e counted ]; do sleep 0.2; done; echo over")
await asyncio.gather(agent("x"), slow, count())"""
    workflow = start(agent, script)
    until(lambda: (agent.workspace / "counted").exists(), 150)
    release.set()
    found = ended(agent, workflow)
    assert found.result == ["late", "over\n", None]
    assert (agent.workspace / "log").read_text() == "x\n" and len(agent.model.requests) == 1
    assert agent.sql("SELECT epoch FROM turns WHERE id = %s", found.turn)[0]["epoch"] > 1


def test_an_endless_loop_ends_and_a_chat_is_answered_meanwhile(agent):
    workflow = start(agent, "while True:\n    pass")
    assert agent.run().reply == "ok"
    assert "10 s" in ended(agent, workflow).error


def test_each_effect_happens_once_across_kills_and_lost_workflows(agent, erase_temporal):
    agent.model.script(sh("echo agent >> log"), say("done"))
    script = """import random
marks = []
for n in range(2):
    marks.append(str(random.random()))
    await tool("terminal", command=f"echo {marks[-1]} >> log")
    await wait_for("next")
await sleep(2)
[*marks, await agent("x")]"""
    workflow = start(agent, script)
    log = agent.workspace / "log"
    faults = [lambda: agent.stack.kill("worker", "postgres"), erase_temporal]
    for count, fault in enumerate(faults, 1):
        until(lambda count=count: log.exists() and len(log.read_text().split()) == count)
        fault()
        agent.stack.up()
        agent.client.workflows.signal("next")
    *marks, answer = ended(agent, workflow).result
    assert answer == "done" and log.read_text().split() == [*marks, "agent"]


def test_the_model_starts_one_once_the_user_has_seen_it_and_hears_the_result(agent):
    agent.configure(model={"price": {"input": 1.0, "output": 1.0}}, budget={"turn": 2.0})
    script = """await wait_for("go")
try:
    await tool("terminal", command="true")
except RuntimeError as error:
    said = str(error)
said"""
    agent.model.in_order(call("workflow", action="start", script=script, name="mine"), echo_results, say("heard"))
    turn = agent.submit(profile={"without": ["terminal"]})
    approval = agent.approval()
    assert approval["subject"].endswith(script) and agent.client.workflows.list() == []
    assert "any tool but terminal" in approval["subject"] and "Budget: $2.00" in approval["subject"]
    agent.client.approve(approval["id"])
    assert "Started wf-" in agent.wait(turn).reply

    agent.client.workflows.signal("go")
    until(lambda: len(agent.model.requests) == 3)
    assert "has finished" in agent.model.requests[-1].user and "not allowed" in agent.model.requests[-1].user
    assert json.loads(agent.tool("workflow", action="show", id="mine"))["status"] == "completed"


def test_the_model_cannot_signal_or_retry_the_users_workflow_unasked(agent):
    workflow = start(agent, "await wait_for('go')", risky="allow")
    denied = {"profile": {"risky": "deny"}}
    assert "Denied" in agent.use(call("workflow", action="signal", id=workflow, name="go"), **denied)[0]
    assert "not started in this conversation" in agent.tool("workflow", action="retry", id=workflow, script="1")
    assert "line 1" in agent.tool("workflow", action="start", script="nope()")
    assert not agent.client.workflows.get(workflow).ended


def test_a_skill_carries_a_workflow_and_one_that_waits_is_not_taken_for_its_writer(agent):
    waiting = start(agent, "await ask('Well?')")
    question = agent.approval()
    skill = agent.workspace / ".agents" / "skills" / "double"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: double\ndescription: Doubles a number.\n---\nRun its workflow.\n")
    (skill / "workflow.py").write_text("2 * inputs\n")
    agent.client.answer(question["id"], "Yes.")
    ended(agent, waiting)
    started = agent.json("workflow", "start", "--skill", "double", "--input", "21")
    assert agent.cli("workflow", "wait", started["workflow"]).stdout == "42\n"

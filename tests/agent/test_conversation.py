import asyncio
import shutil
import subprocess
import threading

import pytest

from perdure import SyncClient
from perdure.core.errors import NotFoundError, UsageError
from tests.support.model import Raw, call, calls, delta, echo_results, say, sh
from tests.support.stack import until


def test_a_turn_runs_a_tool_and_answers_from_it(agent, model):
    (agent.workspace / "note.txt").write_text("the code is 4711")
    model.script(call("read_file", path="note.txt"), echo_results)
    turn = agent.run("What is the code?")
    assert (turn.status, turn.reply) == ("completed", "the code is 4711")
    assert (turn.usage["steps"], turn.usage["total_tokens"]) == (2, 220)
    assert [e.kind for e in agent.events(turn)] == ["start", "message", "call", "result", "message", "end"]


def test_turns_of_a_session_run_in_order_and_see_each_other(agent, model):
    model.respond = lambda request: say(" ".join(m["content"] for m in request.messages if m["role"] == "user"))
    first = agent.submit("a")
    later = [agent.submit(text, session=first.session) for text in "bcd"]
    assert [agent.wait(turn).reply for turn in [first, *later]] == ["a", "a b", "a b c", "a b c d"]


def test_a_repeated_key_gives_the_first_turn(agent, model):
    assert agent.run("a", key="k").turn == agent.run("a", key="k").turn
    assert len(model.requests) == 1


def test_the_prompt_and_tools_stay_the_same_until_the_user_changes_them(agent, model):
    agent.home.soul.write_text("You are Marvin.", encoding="utf-16")
    (agent.workspace / "AGENTS.md").write_text("Indent with tabs.")
    session = agent.run().session
    agent.run(session=session)
    agent.home.soul.write_text("You are Eddie.")
    agent.run(session=session)
    first, second, third = model.requests
    assert "Marvin" in first.system and "Indent with tabs." in first.system
    assert (first.system, str(first["tools"])) == (second.system, str(second["tools"]))
    assert "Eddie" in third.system


def test_a_small_model_gets_a_lean_request(agent, model):
    agent.configure(model={"context_window": 4096, "small": True})
    agent.run()
    assert model.requests[0].size < 1600
    assert "terminal" in model.requests[0].tools


def test_the_fixed_request_stays_under_12400_bytes(agent, model):
    agent.run()
    assert model.requests[0].size < 12_400


def test_a_turn_records_where_it_ran(agent):
    agent.use(
        sh("git init -qb trunk; touch pyproject.toml; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty")
    )
    turn = agent.run(environment={"PATH": agent.environment()["PATH"], "LANG": "C", "MY_TOKEN": "hunter2-hunter2"})
    context = agent.client.session(turn.session)["turns"][0]["context"]
    assert (context["directory"], context["git_branch"], context["backend"]) == (str(agent.workspace), "trunk", "local")
    assert len(context["git_commit"]) == 40
    assert context["runtimes"]["python3"].startswith("Python 3")
    assert set(context["environment"]) == {"PATH", "LANG"}


def test_text_streams_to_a_follower_before_the_reply_is_complete(agent, model):
    following, seen = threading.Event(), threading.Event()
    model.script(
        Raw([lambda: following.wait(60), delta(content="Hel"), lambda: seen.wait(60), delta("stop", content="lo")])
    )
    kinds = []
    for event in agent.client.follow(agent.submit().turn):
        following.set()
        kinds.append((event.kind, event.data.get("text")))
        if event.kind == "text":
            seen.set()
    assert kinds.index(("text", "Hel")) < kinds.index(("message", "Hello"))


def test_a_follower_resumes_after_any_event(agent, model):
    model.script(sh("echo a"), say("done"))
    turn = agent.run()
    events = agent.events(turn)
    assert list(agent.client.follow(turn.turn, after=events[2].id)) == events[3:]
    assert [e.kind for e in agent.client.follow(turn.turn, after=events[-1].id)] == ["end"]


def test_calls_that_share_a_shell_run_in_order(agent, model):
    steps = [("terminal", {"command": "sleep 0.2; echo 1 >> f"}), ("terminal", {"command": "echo 2 >> f"})]
    model.script(calls(*steps, ("read_file", {"path": "f"})), lambda request: say(request.results[-1]))
    assert agent.run().reply == "1\n2"


def test_independent_calls_run_side_by_side(agent, model):
    for name in (".env", ".netrc"):
        (agent.workspace / name).write_text(name)
    model.script(calls(("read_file", {"path": ".env"}), ("read_file", {"path": ".netrc"})), echo_results)
    turn = agent.submit()
    until(lambda: len(agent.client.approvals()) == 2)  # the second is asked while the first still waits
    for approval in reversed(agent.client.approvals()):
        agent.client.approve(approval["id"])
    assert agent.wait(turn).reply == ".env\n.netrc"


@pytest.mark.parametrize("how", ["stop", "redirect", "kill"])
def test_an_interrupted_command_is_killed_and_every_call_has_one_result(agent, model, how):
    long = ("terminal", {"command": "echo begun; echo $$ > pid; sleep 60"})
    model.in_order(calls(long, ("terminal", {"command": "touch second"})), say("next"))
    turn = agent.submit()
    until((agent.workspace / "pid").exists)
    if how == "stop":
        agent.client.stop(turn.turn)
    if how == "kill":
        agent.stack.kill("worker")
    after = agent.run("now this", session=turn.session, mode="queue" if how == "stop" else "redirect")
    assert (agent.wait(turn).status, after.reply) == ("cancelled", "next")
    first, second = [m["content"] for m in model.requests[-1].messages if m["role"] == "tool"]
    assert "begun" in first and "Stopped" in first and "stopped" in second
    assert not (agent.workspace / "second").exists()
    assert "gone" in agent.tool("terminal", command="grep -qs 'State:.[RS]' /proc/$(cat pid)/status || echo gone")


def test_a_stop_during_a_model_call_stores_no_reply(agent, model):
    release = threading.Event()
    model.script(Raw([delta(content="half"), lambda: release.wait(60), delta("stop", content=" more")]))
    turn = agent.submit()
    until(lambda: model.requests)
    queued = agent.submit("second", session=turn.session)
    assert agent.client.stop(queued.turn).status == "cancelled"
    assert agent.client.stop(turn.turn).status == "cancelled"
    release.set()
    assert [m["role"] for m in agent.client.session(turn.session)["messages"]] == ["user"]


def test_steering_joins_the_running_turn(agent, model):
    model.in_order(sh("touch begun; until [ -e go ]; do sleep 0.05; done"), lambda request: say(request.user))
    turn = agent.submit()
    until((agent.workspace / "begun").exists)
    steer = agent.submit("in French", session=turn.session, mode="steer")
    (agent.workspace / "go").touch()
    assert agent.wait(steer) == agent.wait(turn)
    assert agent.wait(turn).reply == "in French"


@pytest.mark.parametrize(("budget", "steps"), [({"max_steps": 3}, 3), ({"max_tokens": 200}, 2)])
def test_a_budget_ends_the_turn(agent, model, budget, steps):
    agent.configure(agent=budget)
    model.respond = lambda request: sh(f"echo {request.step}")
    turn = agent.run()
    assert (turn.status, turn.usage["steps"]) == ("failed", steps)
    assert "budget" in turn.error


async def test_a_long_turn_goes_on_with_a_fresh_history(agent, model):
    model.respond = lambda request: call("read_output", call=str(request.step)) if request.step < 160 else say("done")
    turn = await asyncio.to_thread(agent.run)
    assert (turn.reply, turn.usage["steps"]) == ("done", 161)
    history = await (await agent.stack.temporal()).get_workflow_handle(f"turn-{turn.turn}").fetch_history()
    assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id


def test_an_answer_must_meet_its_schema(agent, model):
    model.in_order(say("seven"), say('```json\n{"n": 7}\n```'))
    turn = agent.run(profile={"answer_schema": {"type": "object", "required": ["n"]}})
    assert turn.reply == '{"n": 7}'
    assert "does not meet its schema" in model.requests[1].user


def test_a_profile_limits_the_tools_at_run_time(agent):
    assert "not allowed" in agent.use(sh("touch x"), profile={"tools": ["read_file"]})[0]
    through = call("call_tool", name="terminal", arguments={"command": "touch x"})
    assert "not allowed" in agent.use(through, profile={"without": ["terminal"]})[0]
    assert not (agent.workspace / "x").exists()


def test_one_owner_cannot_reach_anothers_work(agent):
    turn = agent.run()
    with SyncClient(agent.home.path, owner=f"{agent.owner}-other") as other:
        assert other.sessions() == []
        for attempt in (
            lambda: other.turn(turn.turn),
            lambda: other.session(turn.session),
            lambda: other.submit("x", session=turn.session),
            lambda: other.submit("x", profile={"extends": turn.turn}),
        ):
            with pytest.raises(NotFoundError):
                attempt()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": " "}, "empty"),
        ({"text": "x" * 1_000_001}, "1000000"),
        ({"backend": "locl"}, "'local'"),
        ({"directory": "/no/such"}, "does not exist"),
    ],
    ids=["empty", "huge", "backend", "directory"],
)
def test_a_bad_submission_is_refused_and_leaves_nothing(agent, options, message):
    with pytest.raises(UsageError, match=message):
        agent.submit(**options)
    assert agent.client.sessions() == []


def test_a_workspace_inside_the_home_gets_nothing_from_a_repository_around_it(agent, model):
    around = agent.home.path
    skill = around / ".agents/skills/private/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: private\ndescription: The owner's dotfiles\n---\nb")
    (around / "AGENTS.md").write_text("The owner's dotfiles")
    subprocess.run(["git", "init", "-q", around], check=True)
    try:
        agent.run(directory=None)
    finally:
        shutil.rmtree(around / ".git")
        shutil.rmtree(around / ".agents")
        (around / "AGENTS.md").unlink()
    assert "dotfiles" not in model.requests[0].system


@pytest.mark.parametrize("mode", ["steer", "queue"])
def test_a_redirect_is_seen_before_anything_that_was_waiting_is_acted_on(agent, model, mode):
    model.in_order(sh("touch begun; sleep 60"), say("stopped"))
    turn = agent.submit()
    until((agent.workspace / "begun").exists)
    waiting = agent.submit("then deploy", session=turn.session, mode=mode, yes=True)
    last = agent.run("STOP", session=turn.session, mode="redirect")
    said = [message["content"] for message in model.requests[1].messages if message["role"] == "user"]
    assert (said, len(model.requests)) == (["go", "then deploy", "STOP"], 2)
    assert (agent.wait(turn).status, agent.wait(waiting).turn, last.reply) == ("cancelled", last.turn, "stopped")


def test_a_stop_drops_what_was_meant_to_steer_the_turn(agent, model):
    model.in_order(sh("touch begun; sleep 60"), say("deployed"))
    turn = agent.submit()
    until((agent.workspace / "begun").exists)
    steering = agent.submit("then deploy", session=turn.session, mode="steer")
    agent.client.stop(turn.turn)
    assert (agent.wait(steering).status, len(model.requests)) == ("cancelled", 1)

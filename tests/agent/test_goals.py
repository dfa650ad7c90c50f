"""Turns that go on until a command passes or a judge agrees."""

import json
import sys

from tests.support.model import say, sh


def test_a_turn_goes_on_until_its_command_passes_in_a_shell_of_its_own(agent):
    agent.model.in_order(say("Done."), sh("touch made; cd /"), say("Now it is."))
    turn = agent.json("run", "make it", "--until", "echo checked >> log; ls made")
    assert (turn["status"], turn["reply"]) == ("completed", "Now it is.")
    first, second, _ = agent.model.requests
    assert "ls made" in first.user and "No such file" in second.user
    assert (agent.workspace / "log").read_text() == "checked\n" * 2


def test_a_goal_that_comes_no_nearer_asks_and_takes_advice_or_stops(agent):
    agent.model.respond = lambda request: say("Done.")
    turn = agent.submit(profile={"goal": {"until": "echo failed in 0.$RANDOM s; false"}})
    question = agent.approval()
    assert "no nearer" in question["subject"] and len(agent.model.requests) == 4
    agent.client.answer(question["id"], "Look in the cellar.")
    agent.client.answer(agent.approval()["id"], "Stop")
    assert "no nearer" in agent.wait(turn).error
    assert "Look in the cellar." in agent.model.requests[4].user and len(agent.model.requests) == 7


def test_new_work_counts_as_progress_while_a_silent_check_fails_and_the_budget_holds(agent):
    agent.model.respond = lambda request: say("Done.") if request.step else sh(f"echo {len(agent.model.requests)}")
    turn = agent.run(profile={"goal": {"until": "false"}, "max_steps": 12})
    assert "budget of 12 steps" in turn.error


def test_a_judge_reads_the_calls_and_sends_the_model_back(agent):
    def respond(request):
        if "You judge" in request.system:
            return say(json.dumps({"met": "sent!" in request.user, "missing": "Nothing was sent."}))
        return sh("echo sent!") if "Nothing was sent." in request.user and not request.step else say("All sent.")

    agent.model.respond = respond
    turn = agent.run("send it", profile={"goal": {"text": "send it"}})
    assert turn.reply == "All sent." and len(agent.model.requests) == 5
    assert turn.usage["total_tokens"] == 550


def test_what_a_goals_command_runs_cannot_change_perdure(agent):
    change = "from perdure.core import home, settings; settings.update(home.Home.find(), {('agent', 'max_steps'): 77})"
    (agent.workspace / "test.sh").write_text(f'PERDURE_HOME={agent.home.path} {sys.executable} -c "{change}" 2>said')
    agent.run(profile={"goal": {"until": "sh test.sh; true"}})
    assert "A turn cannot change Perdure" in (agent.workspace / "said").read_text()
    assert "max_steps" not in agent.home.config.read_text()

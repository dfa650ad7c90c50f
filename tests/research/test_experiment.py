"""The harness alone. A scripted model is no evidence of learning."""

import json
import re
import subprocess

import pytest

from perdure.research.report import wilson
from perdure.research.tasks import UNRELATED, generate
from tests.support.model import say, sh


def shell(command, folder):
    return subprocess.run(["sh", "-c", command], cwd=folder, capture_output=True).returncode


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_each_check_fails_until_the_command_from_the_feedback_has_run(tmp_path, seed):
    tasks = generate(seed, rounds=1, unseen=2, unrelated=3)
    assert tasks == generate(seed, 1, 2, 3) != generate(seed + 1, 1, 2, 3)
    assert len({task.prompt for task in tasks}) == len(tasks) == 18
    for number, task in enumerate(tasks):
        (folder := tmp_path / str(number)).mkdir()
        assert shell(task.setup, folder) == 0 and shell(task.check, folder) != 0
        if task.family != UNRELATED:
            command = task.feedback.split("`")[1]
            assert command not in task.prompt + task.setup
            assert shell(command, folder) == 0 and shell(task.check, folder) == 0


def test_the_interval_matches_published_values():
    # Newcombe (1998), Statistics in Medicine 17, 857-872.
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def task_file(agent, count):
    reference = "---\nname: stamps\ndescription: How to stamp a thing.\n---\nTo stamp X run `touch X.zib`."
    lines = [
        {
            "family": "stamps",
            "prompt": f"Please stamp the thing t{n}",
            "check": f"test -e t{n}.zib",
            "reference": reference,
            "feedback": f"No. Run `touch t{n}.zib`",
        }
        for n in range(count)
    ]
    (agent.workspace / "tasks").write_text("\n".join(map(json.dumps, lines)))
    return "tasks"


def follows_what_it_is_shown(request):
    if request.step or not request.tools:
        return say("done")
    thing = re.findall(r"\bt\d+", json.dumps(request.messages[1:]))[-1]
    return sh(f"touch {thing}.{'zib' if '.zib' in request.user else 'guess'}")


def test_arms_differ_only_in_what_they_are_shown_and_a_second_run_asks_nothing(agent, model):
    model.respond = follows_what_it_is_shown
    command = ["eval", "learning", "--tasks", task_file(agent, 4), "--rounds", 1, "--arms", "off,search,reference"]
    assert "can reach the network" in agent.cli(*command, code=2).stderr and not model.requests
    command.append("--unconfined")
    arms = agent.json(*command)["arms"]
    assert {name: arm["unseen"]["successes"] for name, arm in arms.items()} == {"off": 0, "search": 0, "reference": 3}
    assert arms["reference"]["against_off"]["unseen"]["gain"] == 1
    assert any(request.user.startswith("No. Run") and "session_search" in request.tools for request in model.requests)
    asked = len(model.requests)
    assert "+100 points" in agent.cli(*command).stdout
    assert len(model.requests) == asked
    assert not agent.sql("SELECT id FROM sandboxes WHERE owner LIKE 'eval-%-off' AND state <> 'removed'")
    assert agent.client.sessions() == [] and agent.json("skills", "list") == []


@pytest.mark.parametrize(("proposal", "kept"), [("To stamp X run `touch X.zib`.", True), ("Stamp with care.", False)])
def test_evolve_keeps_a_version_only_if_it_wins_on_held_out_tasks(agent, model, proposal, kept):
    agent.client.request("POST", "/v1/skills", {"text": "---\nname: stamps\ndescription: How to stamp.\n---\nGuess."})
    model.respond = lambda request: follows_what_it_is_shown(request) if request.tools else say(f"```\n{proposal}\n```")
    result = agent.json("skills", "evolve", "stamps", "--tasks", task_file(agent, 6), "--budget", 6, "--unconfined")
    assert (result["kept"], result["before"], result["after"]) == (kept, 0, 2 * kept)
    assert agent.json("skills", "list")[0]["version"] == 1 + kept
    reflections = " ".join(request.user for request in model.requests if not request.tools)
    assert 0 < len(set(re.findall(r"\bt\d+", reflections))) <= 4

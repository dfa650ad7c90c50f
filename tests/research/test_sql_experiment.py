"""The whole path of `eval learning --sql`. A scripted model is no evidence of learning."""

import json
import re
from xml.etree import ElementTree

from tests.support.model import call, refuse, say
from tests.support.sql_folder import write_folder

LESSON = {"name": "entries", "description": "Which entry in the database has a number", "turn": 1, "steps": [2]}


def uses_the_table_that_it_is_shown(request):
    if "sqlite_query" not in request.tools:
        return say(json.dumps({"failed": [1], "skills": [LESSON]}))
    if request.step:
        return say("Done.")
    path = re.findall(r"\w+\.sqlite", request.messages[1]["content"])[-1]
    if right := request.user.partition("The right query is: ")[2]:
        return call("sqlite_query", path=path, sql=right)
    number = re.findall(r"\d+", request.user)[-1]
    if table := re.search(r"\w+_log", request.user):
        return call("sqlite_query", path=path, sql=f"SELECT n FROM {table[0]} WHERE n = {number}")
    return call("sqlite_query", path=path, sql=f"SELECT {number}")


def test_only_what_was_learned_on_the_same_database_helps_and_a_run_resumes(agent, model):
    agent.configure(learning={"review": "auto"})
    folder = write_folder(agent.workspace / "sql", ["bees", "oars"], questions=3)
    command = ["eval", "learning", "--sql", folder, "--experience", 1, "--unseen", 1, "--concurrency", 4]
    assert "can reach the network" in agent.cli(*command, code=2).stderr
    command.append("--unconfined")
    model.respond = lambda request: refuse(401)
    assert "run the same command again" in agent.cli(*command, code=1).stderr

    model.respond = uses_the_table_that_it_is_shown
    done = agent.cli(*command, "--json", "--plot", "result.svg")
    result = json.loads(done.stdout)
    arms = result["arms"]
    assert {name: arm["successes"] for name, arm in arms.items()} == {"off": 0, "control": 0, "full": 2}
    assert arms["control"]["characters"] == arms["full"]["characters"] > arms["off"]["characters"] == 0
    assert result["against"]["control"]["success"]["mean"] == 1
    assert "[8 of 8, about 0:00 h left]" in done.stderr
    assert "full: 100%" in ElementTree.parse(agent.workspace / "result.svg").getroot().itertext()
    assert not agent.sql("SELECT id FROM turns WHERE owner LIKE 'eval-%-control' AND kind = 'review'")
    assert agent.client.sessions() == []

    asked = len(model.requests)
    assert "full against off: points +100" in agent.cli(*command).stdout
    assert len(model.requests) == asked

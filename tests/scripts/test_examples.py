"""The scripts in examples/. The release is tested with the webhooks."""

import json
from pathlib import Path

from tests.support.git import repository
from tests.support.model import refuse, say
from tests.support.stack import until
from tests.support.workflows import ended, result_of, start

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_review_keeps_only_the_findings_that_hold(agent):
    for name in ("shop", "blog", "down"):
        repository(agent.workspace / name)

    def respond(request):
        if "refute" in request.user:
            return say(json.dumps({"holds": "real" in request.user}))
        if "repository down" in request.user:
            return refuse(400)
        found = [{"place": "a:1", "problem": "real"}, {"place": "b:2", "problem": "imagined"}]
        return say(json.dumps(found if "repository shop" in request.user else []))

    agent.model.respond = respond
    assert "Reviewed 3" in result_of(agent, (EXAMPLES / "review_repositories.py").read_text())
    report = (agent.workspace / "REVIEW.md").read_text()
    assert "## shop\n- a:1: real\n" in report and "## down\n- Not reviewed" in report
    assert "imagined" not in report and "blog" not in report


def test_the_watch_asks_the_model_only_about_a_change(agent):
    agent.model.respond = lambda request: say('{"matters": true, "summary": "It is 2 now."}')
    looks = agent.workspace / "looks"
    inputs = {"command": "echo >> looks; [ $(wc -l < looks) -lt 3 ] && echo 1 || echo 2", "matters": "x", "every": 0.05}
    workflow = start(agent, (EXAMPLES / "watch.py").read_text(), inputs)
    until(lambda: looks.exists() and len(looks.read_text()) >= 5)
    agent.client.workflows.signal("stop-watching")
    assert ended(agent, workflow).result == ["It is 2 now."] == agent.client.workflows.get(workflow).notices
    assert len(agent.model.requests) == 1

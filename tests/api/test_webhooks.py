"""Signed deliveries, and the release in examples/ that waits for one.

GitHub's side follows its pages "Validating webhook deliveries" and "Webhook events and payloads". The other is signed
by the Standard Webhooks project's own library.
"""

import base64
import hmac
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest
from standardwebhooks import Webhook

from perdure.core.secrets import save_key
from tests.support.git import git, repository
from tests.support.model import say
from tests.support.stack import until
from tests.support.workflows import ended, result_of, start

SECRET = "It's a Secret to Everybody"
STANDARD_SECRET = "whsec_" + base64.b64encode(b"twenty-four bytes of key").decode()


@pytest.fixture
def http(agent, serve):
    save_key(agent.home, "GITHUB_HOOK_SECRET", SECRET)
    save_key(agent.home, "SHOP_HOOK_SECRET", STANDARD_SECRET)
    github = {"signature": "github", "secret_env": "GITHUB_HOOK_SECRET"}
    agent.configure(
        webhooks={
            "github": github,
            "slow": github | {"per_minute": 1, "events": ["push"]},
            "unset": github | {"secret_env": "NO_SUCH_SECRET"},
            "shop": {"signature": "standard", "secret_env": "SHOP_HOOK_SECRET"},
        }
    )
    client = serve()
    del client.headers["authorization"]
    return client


def from_github(http, body, delivery, event="push", hook="github", secret=SECRET, **more):
    signature = "sha256=" + hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
    headers = {"x-hub-signature-256": signature, "x-github-delivery": delivery, "x-github-event": event}
    return http.post(f"/hooks/{hook}", content=body, headers=headers | more)


def test_a_delivery_is_stored_counts_once_and_needs_its_signature(agent, http):
    documented = {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    assert http.post("/hooks/github", content="Hello, World!", headers=documented).status_code == 202
    assert from_github(http, '{"n": 1}', "a").json() == {"status": "stored"}
    assert from_github(http, '{"n": 1}', "a").json() == {"status": "duplicate"}
    assert from_github(http, "{}", "b", event="ping").json() == {"status": "ignored"}
    assert from_github(http, "{}", "c", secret="wrong").status_code == 401
    assert from_github(http, "{}", "c", hook="unknown").status_code == 401
    assert from_github(http, "{}", "c", hook="unset", secret="").status_code == 503
    assert http.post("/hooks/github", content="{}").status_code == 401
    assert http.post("/hooks/github", content="x" * 4_000_001).status_code == 413
    assert http.post("/v1/signals", json={"name": "github"}).status_code == 401
    assert from_github(http, "{}", "d", hook="slow", event="issues").json() == {"status": "ignored"}
    assert from_github(http, "{}", "e", hook="slow").status_code == 429
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert from_github(http, urlencode({"payload": '{"n": "é"}'}), "f", **form).status_code == 202

    def from_shop(age):
        sent = datetime.now(UTC) - timedelta(minutes=age)
        signature = Webhook(STANDARD_SECRET).sign("msg_1", sent, '{"type": "paid"}')
        headers = {
            "webhook-id": "msg_1",
            "webhook-timestamp": str(int(sent.timestamp())),
            "webhook-signature": signature,
        }
        return http.post("/hooks/shop", content='{"type": "paid"}', headers=headers).status_code

    assert [from_shop(age=10), from_shop(age=0)] == [401, 202]
    script = "[await wait_for(name) for name in ('github', 'github', 'github', 'shop')]"
    assert result_of(agent, script) == ["Hello, World!", {"n": 1}, {"n": "é"}, {"type": "paid"}]


def test_the_release_example_waits_for_the_user_and_then_for_its_build(agent, http, tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "origin")
    git(repository(agent.workspace), "remote", "add", "origin", tmp_path / "origin")
    agent.model.respond = lambda request: say("It's got a file now; $(touch pwned)")
    script = Path(__file__).parents[2].joinpath("examples/release.py").read_text()
    workflow = start(agent, script, {"version": "v1", "test": "test -e file"}, risky="allow")
    question = agent.approval()
    assert "Add a file" in agent.model.requests[0].user and not git(tmp_path / "origin", "tag")
    agent.client.answer(question["id"], "Release.")
    until(lambda: git(tmp_path / "origin", "tag") == "v1")
    for branch in ("main", "v1"):
        build = {"head_branch": branch, "status": "completed", "conclusion": "success", "html_url": f"runs/{branch}"}
        from_github(http, json.dumps({"workflow_run": build}), branch, event="workflow_run")
    assert ended(agent, workflow).result == "The build of v1 ended in success: runs/v1"
    assert "$(touch pwned)" in git(agent.workspace, "tag", "-n") and not (agent.workspace / "pwned").exists()

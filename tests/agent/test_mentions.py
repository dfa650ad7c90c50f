"""`@path` in the owner's message puts that file in front of the model."""

import pytest

from perdure.messaging.roster import GUEST_MARK
from tests.support.model import call, echo_results, say, sh


def test_files_lines_and_folders_are_shown_and_the_rest_is_left_alone(agent, model):
    (agent.workspace / "src").mkdir()
    (agent.workspace / "src/a b.py").write_text("".join(f"line {number}\n" for number in range(1, 31)))
    (agent.workspace / "notes").write_text("Buy tea.")
    for name in ("example.com", "cache", ".env"):
        (agent.workspace / name).write_text("UNWANTED")
    (agent.workspace / "link").symlink_to(".env")
    (agent.workspace / "blob").write_bytes(b"UNWANTED\0")
    text = 'See @notes, @"src/a b.py":10-11 (@src/) @link @blob. Tell me@example.com and @sam\n```\n@cache\n```'
    agent.run(text)
    sent = model.requests[0].messages[-1]["content"]
    assert sent.endswith(text) and "UNWANTED" not in sent
    assert "The file notes:\nBuy tea." in sent and "The folder src/:\na b.py" in sent
    assert "The file src/a b.py:\nline 10\nline 11\n[Lines 10 to 11 of 30." in sent
    assert "link is not shown: it may hold secrets." in sent and "blob is not shown: it is a binary file" in sent
    agent.run("Ask @sam about @property")
    assert model.requests[-1].messages[-1]["content"] == "Ask @sam about @property"


def test_a_message_brings_a_limited_amount(agent, model):
    for number in range(11):
        (agent.workspace / f"f{number}").write_text(f"{'x' * 99}\n" * 500)
    agent.run(" ".join(f"@f{number}" for number in range(11)))
    sent = model.requests[0].messages[-1]["content"]
    assert len(sent) < 41_000 and sent.count("For more, read_file with offset=") == 10
    assert "at most 10: f10." in sent


@pytest.mark.parametrize("options", [{"source": "background"}, {"source": "mcp"}, {"profile": {"tools": ["web"]}}])
def test_text_that_the_owner_did_not_type_or_a_turn_that_may_not_read_brings_nothing(agent, model, options):
    (agent.workspace / "notes").write_text("Buy tea.")
    agent.run("See @notes", **options)
    assert "Buy tea." not in str(model.requests[0].messages)


def test_a_guest_and_a_sub_agent_bring_nothing(agent, model):
    (agent.workspace / "notes").write_text("Buy tea.")
    text = f"See @{agent.workspace}/notes"
    guest = agent.for_owner(f"{agent.owner}{GUEST_MARK}sam")
    guest.run(text)
    guest.client.close()
    model.script(lambda request: say("no") if "@" in request.user else call("delegate_task", goal=text), echo_results)
    agent.run()
    assert sum(text in request.user for request in model.requests) == 2
    assert "Buy tea." not in str([request.messages for request in model.requests])


def test_a_file_that_was_shown_counts_as_read(agent):
    (agent.workspace / "notes").write_text("Buy tea.")
    _, refused = agent.use(
        sh("for f in n*; do echo cake >$f; done"), call("write_file", path="notes", content="x"), text="@notes"
    )
    assert "has changed since" in refused

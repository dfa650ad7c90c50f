"""The user's own commands around tool calls and at a turn's end."""

import json

from tests.support.model import call, echo_results, sh
from tests.support.stack import until


def hook(event, command, **more):
    return {"event": event, "command": command, **more}


def test_a_hook_blocks_a_call_with_its_reason_and_another_adds_a_note(agent, tmp_path):
    agent.configure(
        hooks=[
            hook("before_tool", "! grep -q deploy || { echo 'Not on Fridays.' >&2; exit 2; }", tools=["terminal"]),
            hook("after_tool", "cat > given.json; echo formatted", tools=["write_*", "patch"]),
            hook("before_tool", "exit 1", directory=str(tmp_path / "another project")),
        ]
    )
    text = "$(touch injected) 'quoted'"
    blocked, ran, written, scripted = agent.use(
        sh("touch deploy"),
        sh("echo fine"),
        call("write_file", path="a", content=text),
        call("execute_code", code="from perdure_tools import terminal\nterminal('touch deploy')"),
    )
    assert "Not on Fridays." in blocked and "Not on Fridays." in scripted and ran == "fine\n"
    assert written.endswith("[A hook of the user's says: formatted]")
    given = json.loads((agent.workspace / "given.json").read_text())
    assert (given["tool"], given["arguments"]["content"], given["ok"]) == ("write_file", text, True)
    assert sorted(path.name for path in agent.workspace.iterdir()) == ["a", "given.json"]


def test_a_guard_that_hangs_or_is_missing_lets_nothing_through(agent):
    hooks = [hook("before_tool", "sleep 100", timeout=0.5, tools=["terminal"]), hook("before_tool", "no-such-guard")]
    agent.configure(hooks=hooks)
    hung, missing = agent.use(sh("touch a"), call("write_file", path="a", content=""))
    assert "was stopped" in hung and "no-such-guard" in missing and not (agent.workspace / "a").exists()


def test_a_hook_runs_once_through_an_approval_and_a_crash(agent):
    ending = "cat >> ends; until [ -e go ]; do sleep 0.1; done; echo All tests pass."
    agent.configure(hooks=[hook("before_tool", "echo >> calls"), hook("turn_end", ending)])
    agent.model.script(sh("rm -rf build; echo gone"), echo_results)
    turn = agent.submit()
    agent.client.approve(agent.approval()["id"])
    until((agent.workspace / "ends").exists)
    agent.stack.kill("worker")
    (agent.workspace / "go").touch()
    agent.wait(turn)
    assert (agent.workspace / "calls").read_text() == "\n"
    given = json.loads((agent.workspace / "ends").read_text())
    assert (given["status"], given["reply"]) == ("completed", "gone\n")
    assert [notice.data["text"] for notice in agent.events(turn, "notice")] == ["All tests pass."]

import base64
import re
import threading

import pytest

from tests.support.model import Raw, call, delta, echo_results, say, sh
from tests.support.stack import until
from tests.support.terminal import Terminal


@pytest.fixture
def open_chat(agent):
    opened = []

    def start(*arguments, **options):
        opened.append(Terminal(agent, *arguments, **options))
        opened[-1].shows("custom/scripted", "❯")
        return opened[-1]

    yield start
    for each in opened:
        each.close()


def statuses(agent):
    return [row["status"] for row in agent.sql("SELECT status FROM turns WHERE owner = %s ORDER BY id", agent.owner)]


def test_a_conversation_with_streaming_diffs_approvals_and_images(agent, model, open_chat):
    chat, seen = open_chat(), threading.Event()
    (agent.workspace / "a.txt").write_text("old\n")
    model.script(
        call("patch", path="a.txt", old_string="old", new_string="new"),
        Raw([delta(content="**So far"), lambda: seen.wait(60), delta(content=" so good**"), delta("stop"), "[DONE]"]),
    )
    chat.type("first\x1b\rsecond\r")
    chat.shows("-old", "+new", "So far")
    seen.set()
    chat.shows("So far so good")
    chat.idle()
    assert "**" not in chat.text and model.requests[0].user.startswith("first\nsecond")

    (doomed := agent.workspace.parent / "doomed").mkdir()
    model.script(sh(f"rm -rf {doomed}"), call("clarify", question="Which?", choices=["red", "blue"]), echo_results)
    (agent.workspace / "a b.png").write_bytes(picture := b"\x89PNG\r\n\x1a\n0000")
    chat.type("/image a.txt\r/ima")
    chat.shows("is not a PNG", "Attach an image")
    chat.type("\t")
    until(lambda: re.search(r"❯ /image$", chat.text, re.M))
    chat.type(" 'a b.png'\rlook\r")
    chat.shows("Allow? [y/N]")
    assert doomed.exists() and base64.b64encode(picture).decode() in str(model.requests[-1].messages)
    chat.type("y\r")
    chat.shows("2. blue", "Answer:")
    chat.type("2\r")
    until(lambda: statuses(agent) == ["completed"] * 2)
    assert not doomed.exists() and "blue" in model.requests[-1].results[0]
    chat.idle()
    chat.type("\x04")
    assert chat.exit_code() == 0

    again = open_chat()
    again.type("\x12firs\r")
    again.shows("❯ first\n  second")
    assert (agent.home.path / "history").stat().st_mode & 0o077 == 0


def test_redirecting_stopping_closing_and_picking_up(agent, model, open_chat):
    waits = "while [ ! -e go ]; do echo tick-$((1+1)); sleep 0.2; done"
    model.script(sh(waits), say("Finished at last."))
    chat = open_chat()
    chat.type("one\r")
    chat.shows("tick-2")
    chat.type("two\r")
    until(lambda: statuses(agent) == ["cancelled", "running"])
    chat.type("\x03")
    until(lambda: statuses(agent) == ["cancelled"] * 2)
    chat.idle()
    chat.type("three\r")
    until(lambda: statuses(agent)[2:] == ["running"])
    chat.close()

    chat = open_chat("-c")
    chat.shows("❯ three", "tick-2")
    (agent.workspace / "go").touch()
    chat.shows("Finished at last.")
    assert statuses(agent)[2:] == ["completed"]


def test_narrow_colourless_and_unsteerable(agent, model, open_chat):
    steering = "\x1b]0;title\x07\x1b[2J\x1b[31m\x9b"
    model.script(sh(r"printf '\033]52;c;eA==\007out'"), say(f"{steering}a <b>tag</b> &#x202e;" + "word " * 40 + "end"))
    chat = open_chat(columns=60, NO_COLOR="1")
    chat.type("/help\rhi\r")
    chat.shows("/compress", "word end", "<b>tag</b>", "220 tokens")
    chat.idle()
    assert not re.search(rb"\x1b\]|\x1b\[2J|\xc2\x9b|\xe2\x80\xae|\x1b\[(\d+;)*[349][0-8][;m]", chat.raw)
    assert re.search(r"^── custom/scrip… · context 0% · 220 tokens · cost unknown ─+\n❯$", chat.text, re.M)


def test_in_a_pipe_each_line_is_a_message(agent, model):
    model.script(lambda request: say(f"heard {request.user.split()[0]}\x1b[2J"))
    assert agent.cli(input="one\n\ntwo\r\n").stdout == "heard one\nheard two\n"
    undone, failed, too_long, answered = agent.json("-c", input=f"/undo\n/steer\n{'x' * 4_000_010}\nthree", code=2)
    assert too_long["error"]["code"] == "limit"
    assert "two" in undone["text"] and "Usage" in failed["error"]["message"] and answered["turn"].endswith("-t3")


def test_a_mistyped_flag_is_not_sent_as_a_message(agent):
    assert "Unknown option --detatch" in agent.cli("run", "--detatch", code=2).stderr
    assert agent.client.sessions() == []
    assert agent.cli("run", "--", "--force").stdout == "ok\n"


def test_the_status_line_shows_the_cost_and_only_yes_or_no_decides_at_a_budget(agent, model, open_chat):
    agent.configure(model={"price": {"input": 10_000, "output": 0}}, budget={"turn": 1})
    model.script(sh("true"), say("all done"))
    chat = open_chat()
    chat.type("go\r")
    chat.shows("reached its budget of $1.00", "tokens · $1.00", "Spend more?")
    chat.type("\rno thanks\r")
    chat.shows("That was not sent")
    chat.type("Yes.\r")
    chat.shows("all done", "tokens · $2.00")

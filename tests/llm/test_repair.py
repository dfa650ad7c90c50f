"""What servers get wrong in a reply, and what must be left alone."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.llm.repair import LiveThinking, ends_in_written_call, repaired
from perdure.llm.stream import Assembler
from perdure.llm.types import Request, Tool
from tests.support.model import delta

WITH_TOOLS = Request("", [], [Tool("terminal", "", {})])
LS = '{"command": "ls"}'
WRITTEN = '<tool_call>\n{"name": "terminal", "arguments": {"command": "ls"}}\n</tool_call>'


def reply_to(*chunks, request=WITH_TOOLS, finish="stop"):
    assembler = Assembler()
    for chunk in (*chunks, delta(finish)):
        assembler.feed(json.dumps(chunk))
    return repaired(assembler.finish(), request)


def piece(arguments, index=0, name="terminal", **more):
    return delta(tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}, **more}])


@pytest.mark.parametrize(
    "chunks",
    [
        [piece(LS, id="a")] * 2,
        [piece(LS, id="a")] * 3,
        [piece(LS)] * 2,
        [piece(LS, id="a"), piece(LS, index=1, id="a")],
        [piece(LS, id="a"), piece('{"command":"ls"}', index=1, id="a")],
        [piece(LS, id="a"), piece(LS, name=None, id="a")],
        [piece("", id="a"), piece(LS[:5], name=None), piece(LS[5:], name=None), piece(LS, id="a")],
        [piece("", id="a"), piece(LS[:5], name=None), piece(LS[5:], name=None)] * 2,
    ],
    ids=["twice", "thrice", "no-id", "new-index", "respaced", "no-name", "pieces-then-whole", "pieces-twice"],
)
def test_a_call_that_is_sent_again_is_one_call(chunks):
    assert [json.loads(call.arguments) for call in reply_to(*chunks).calls] == [{"command": "ls"}]


def test_equal_calls_with_ids_of_their_own_are_two():
    assert len(reply_to(piece(LS, id="a"), piece(LS, index=1, id="b")).calls) == 2


@given(st.sampled_from(["think", "thinking"]), st.text("ab <>/\n", max_size=20), st.integers(1, 12))
def test_leading_reasoning_is_no_part_of_the_answer_however_it_is_split(tag, thought, size):
    whole = f"\n<{tag}>{thought}</{tag}>\n\nHello, <think> is a tag."
    pieces = [whole[at : at + size] for at in range(0, len(whole), size)]
    live = LiveThinking()
    shown = [each for text in pieces for each in live.feed(text)]
    assert "".join(text for kind, text in shown if kind == "text") == "Hello, <think> is a tag."
    assert "".join(text for kind, text in shown if kind == "reasoning") == thought
    assert reply_to(*(delta(content=text) for text in pieces)).text == "Hello, <think> is a tag."


@pytest.mark.parametrize(
    "text",
    [
        "Wrap it in <think> and </think> tags.",
        "<think> is the tag that some models open with.",
        "Like this:\n```\n<think>\nhm\n</think>\n```",
        "It ends so:\n```\n</think>\n```",
    ],
)
def test_a_mention_of_the_tag_stays(text):
    assert reply_to(delta(content=text)).text == text


def test_reasoning_that_the_template_opened_or_the_limit_cut_is_no_answer():
    assert reply_to(delta(content="They want a greeting.\n</think>\n\nHello.")).text == "Hello."
    assert reply_to(delta(content="<think>They want"), finish="length").is_empty


def test_a_reply_that_is_only_written_calls_is_run():
    reply = reply_to(delta(content=f"<think>hm</think>{WRITTEN}\n{WRITTEN.replace('ls', 'pwd')}"))
    assert (reply.text, [json.loads(call.arguments)["command"] for call in reply.calls]) == ("", ["ls", "pwd"])
    assert not reply_to(delta(content=WRITTEN), request=Request("", [])).calls


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (f"The file ends with\n{WRITTEN}", True),
        ("<tool_call>\n<function=terminal>\n<parameter=command>ls</parameter>\n</function>\n</tool_call>", True),
        ('[TOOL_CALLS][{"name": "terminal"}]', True),
        ('<tool_call>{"name": "terminal", "arguments": {"command": </tool_call>', True),
        (f"Write it so:\n```\n{WRITTEN}\n```", False),
        ("Models write `<tool_call>{…}</tool_call>`", False),
        (f"{WRITTEN} is what it printed.", False),
    ],
)
def test_any_other_written_call_is_never_run_and_the_model_is_told_unless_it_is_quoted(text, told):
    assert not reply_to(delta(content=text)).calls
    assert ends_in_written_call(text) is told

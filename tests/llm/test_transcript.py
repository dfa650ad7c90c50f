"""Any stored transcript makes a valid conversation, and reasoning goes only where it is valid."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.core.settings.model import ModelChoice
from perdure.llm.chat_format import to_wire
from perdure.llm.stored_replies import Origin, extra_of, reasoning_of
from perdure.llm.transcript import Refusals, Transcript, units
from perdure.llm.types import AssistantMessage, Reasoning, Text, ToolCall, ToolResult
from tests.support.model import transcript_fault

CALL = {"id": "a", "name": "look", "arguments": "{}"}


def origin(api="messages", name="m", prefix="p", base_url="http://h"):
    return Origin(ModelChoice(provider="custom", api=api, name=name, base_url=base_url), prefix)


def row(role, content="", **columns):
    blank = {"id": 1, "step": 1, "position": 0, "note": "", "images": [], "tool_calls": [], "tool_call_id": None}
    return blank | {"role": role, "content": content, "extra": {}, "provider": None} | columns


def sent(rows, to, **options):
    transcript = Transcript(to, **options)
    transcript.extend(rows)
    return transcript.messages


ROWS = st.lists(
    st.builds(
        lambda role, content, step, ids, image: row(
            role,
            content,
            step=step,
            tool_calls=[CALL | {"id": each} for each in ids] if role == "assistant" else [],
            tool_call_id="a",
            images=[{"media_type": "image/png", "data": "AA=="}] * image,
        ),
        st.sampled_from(["user", "assistant", "tool", "system"]),
        st.sampled_from(["", "text"]),
        st.integers(0, 1),
        st.lists(st.sampled_from(["a", "functions.look:0"]), max_size=2),
        st.booleans(),
    ),
    max_size=8,
).map(lambda rows: [each | {"id": number} for number, each in enumerate(rows, 1)])


@given(ROWS)
def test_calls_have_their_results_and_roles_alternate(rows):
    messages = sent(rows, origin(), refusals=Refusals(user_after_result=True))
    wire = [to_wire(message) for message in messages]
    assert transcript_fault(wire) is None
    speakers = [message["role"] for message in wire if message["role"] != "tool" and "tool_calls" not in message]
    assert speakers == ["user", "assistant"] * (len(speakers) // 2) + ["user"] * (len(speakers) % 2)
    assert all(":" not in message.call_id for message in messages if isinstance(message, ToolResult))


@given(ROWS)
def test_a_longer_transcript_begins_with_the_shorter_one(rows):
    grouped = units(rows)
    grown = [sent([each for unit in grouped[:count] for each in unit], origin()) for count in range(len(grouped) + 1)]
    assert all(longer[: len(shorter)] == shorter for shorter, longer in pairwise(grown))


SIGNED = AssistantMessage(
    [
        Reasoning("one", {"signature": "s1"}),
        Text("Looking. "),
        Reasoning("two", {"signature": "s2"}),
        Text("Now."),
        ToolCall("a", "look", "{}", {"id": "fc"}),
    ]
)


def replayed(message, source, target, **options):
    stored = row("assistant", message.text, tool_calls=[CALL], extra=extra_of(message), provider=source.stamp)
    return sent([row("user", "go"), stored], target, **options)[1]


@pytest.mark.parametrize(
    ("source", "target", "kept"),
    [
        (origin(), origin(), True),
        (origin(), origin(name="other"), False),
        (origin(), origin(base_url="http://other"), False),
        (origin(), origin(api="chat"), False),
        (origin(), origin(prefix="after a summary"), False),
        (origin("chat"), origin("chat", prefix="after a summary"), False),
        (origin("gemini"), origin("gemini", prefix="after a summary"), True),
        (origin("responses"), origin("responses", prefix="after a summary"), True),
    ],
)
def test_signed_reasoning_goes_back_whole_and_in_order_or_not_at_all(source, target, kept):
    plain = AssistantMessage([Text("Looking. Now."), ToolCall("a", "look", "{}")])
    assert replayed(SIGNED, source, target) == (SIGNED if kept else plain)


def test_reasoning_that_was_refused_or_switched_off_stays_behind():
    silent = Origin(origin().model.model_copy(update={"return_reasoning": False}), "p")
    assert not replayed(SIGNED, origin(), silent).has_reasoning
    assert not replayed(SIGNED, origin(), origin(), refusals=Refusals(reasoning_through=1)).has_reasoning


def test_unsigned_reasoning_outlasts_a_summary():
    kimis = AssistantMessage([Reasoning("hm", {"field": "reasoning_content"}), ToolCall("a", "look", "{}")])
    assert to_wire(replayed(kimis, origin("chat"), origin("chat", prefix="new")))["reasoning_content"] == "hm"


def test_a_row_of_the_first_release_gives_its_fields_back_over_chat_alone():
    signed = CALL | {"extra": {"extra_content": {"signature": "s"}}}
    old = row("assistant", tool_calls=[signed], extra={"reasoning_content": "hm", "novel": 1}, provider="http://h")
    wire = to_wire(sent([row("user", "go"), old], origin("chat"))[1])
    assert (wire["reasoning_content"], wire["novel"], wire["tool_calls"][0]["extra_content"]) == (
        "hm",
        1,
        {"signature": "s"},
    )
    assert not sent([row("user", "go"), old], origin("messages"))[1].has_reasoning
    assert reasoning_of(old) == "hm"

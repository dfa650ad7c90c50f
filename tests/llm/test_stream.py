import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.llm.errors import ContextOverflowError, ModelAwayError, ModelError, classify
from perdure.llm.stream import Assembler, parse_arguments
from tests.support.model import delta

JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["choices", "delta", "tool_calls", "function", "content", "usage", "index"]), inner
        )
    ),
)


def wire(*chunks):
    return "".join(f"data: {json.dumps(chunk, ensure_ascii=False)}\r\n\r\n" for chunk in chunks).encode()


def assemble(data, size):
    assembler = Assembler()
    for start in range(0, len(data), size):
        assembler.feed(data[start : start + size])
    return assembler.finish()


@given(st.lists(st.text(), min_size=1), st.lists(st.text(), max_size=3), st.integers(1, 50), st.integers(1, 9))
def test_a_reply_is_the_same_however_it_is_cut_up(texts, values, size, stride):
    arguments = [json.dumps({"a": value}) for value in values]
    pieces = [delta(content=text) for text in texts]
    for index, text in enumerate(arguments):
        pieces.append(delta(tool_calls=[{"index": index, "id": f"c{index}", "function": {"name": "t"}}]))
        pieces += [
            delta(tool_calls=[{"index": index, "function": {"arguments": text[at : at + stride]}}])
            for at in range(0, len(text), stride)
        ]
    reply = assemble(wire(*pieces, delta("stop")), size)
    assert reply.text == "".join(texts).replace("\0", "\ufffd")
    assert [call.arguments for call in reply.calls] == arguments


@given(st.lists(JSON, max_size=3))
def test_any_chunk_gives_a_reply_or_a_model_error(chunks):
    with suppress(ModelError):
        assert isinstance(assemble(wire(*chunks, delta("stop")), 1000).text, str)


@given(st.dictionaries(st.text("ab", min_size=1), st.text("ab} "), min_size=1), st.data())
def test_cut_off_arguments_are_never_repaired_into_a_call(arguments, data):
    text = json.dumps(arguments)
    parsed, problem = parse_arguments(text[: data.draw(st.integers(1, len(text) - 1))])
    assert parsed == {} and problem


def test_a_server_that_ignores_stream_is_understood():
    body = json.dumps({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}, indent=1).encode()
    assert assemble(body, 7).text == "hi"


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "context_length_exceeded", ContextOverflowError),
        (400, "prompt is too long: 9 tokens > 8 maximum", ContextOverflowError),
        (400, "invalid JSON in arguments", ModelError),
        (429, "insufficient_quota", ModelError),
        (429, "too many tokens per minute", ModelAwayError),
        (529, "overloaded", ModelAwayError),
    ],
)
def test_errors_are_sorted_by_what_to_do(status, message, kind):
    assert type(classify(status, {"error": {"message": message}}, {})) is kind

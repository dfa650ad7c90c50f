import asyncio
import json
from contextlib import suppress

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.llm.chunks import chunks_of
from perdure.llm.errors import (
    ContextOverflowError,
    ModelError,
    ModelUnavailableError,
    OutOfCreditError,
    RateLimitError,
    RefusedError,
    classify,
)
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
    """The reply in a response, which arrives `size` bytes at a time and names no content type."""

    async def body():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    async def read():
        assembler = Assembler()
        response = httpx2.Response(200, content=body(), request=httpx2.Request("POST", "http://model.test"))
        async for chunk in chunks_of(response):
            assembler.feed(chunk)
        return assembler.finish()

    return asyncio.run(read())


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


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("between", ["\n", "\r\n", "\n\n: keep-alive\n\n", "\n\nevent: ping\ndata:\n\n"])
def test_chunks_are_read_whatever_stands_between_them(between, size):
    chunks = [json.dumps(delta(content="a")), json.dumps(delta(content="b")), "[DONE]"]
    body = between.join(f"data:{chunk}" for chunk in chunks)
    assert assemble(f"\n{body}".encode(), size).text == "ab"


def test_a_stream_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("perdure.llm.chunks.MAX_REPLY_BYTES", 100)
    with pytest.raises(ModelError, match="limit of 100 bytes"):
        assemble(b": keep-alive\n\n" * 10, 7)


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "context_length_exceeded", ContextOverflowError),
        (400, "prompt is too long: 9 tokens > 8 maximum", ContextOverflowError),
        (400, "invalid JSON in arguments", RefusedError),
        (429, "insufficient_quota", OutOfCreditError),
        (429, "too many tokens per minute", RateLimitError),
        (400, "Your credit balance is too low to access the Anthropic API", OutOfCreditError),
        (400, "Your input exceeds the context window of this model", ContextOverflowError),
        (
            400,
            "This model's maximum prompt length is 131072 but the request contains 140000 tokens",
            ContextOverflowError,
        ),
        (500, "Conversation roles must alternate user/assistant/user/assistant/...", RefusedError),
        (529, "overloaded", ModelUnavailableError),
    ],
)
def test_errors_are_sorted_by_what_to_do(status, message, kind):
    assert type(classify(status, {"error": {"message": message}}, {})) is kind


@pytest.mark.parametrize(
    "raw", ['{"error": {"message": "tools.0: too long"}}', "tools.0: too long", {"message": "tools.0: too long"}]
)
def test_a_routers_error_gives_the_providers_cause(raw):
    body = {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}
    assert str(classify(None, body, {})) == "HTTP 400: Provider returned error: tools.0: too long"


def test_geminis_delay_is_read_from_its_body():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "41s"}]
    assert classify(429, [{"error": {"message": "quota", "details": details}}], {}).retry_after == 41


@pytest.mark.parametrize(
    ("finish", "cut"),
    [("stop", ""), ("eos", ""), ("end_turn", ""), ("tool_calls", ""), ("sensitive", "sensitive"), ("length", "length")],
)
def test_any_finish_reason_but_the_usual_ones_marks_the_reply_as_cut(finish, cut):
    assert assemble(wire(delta(finish, content="Half")), 50).cut == cut

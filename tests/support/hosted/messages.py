"""Anthropic's Messages.

Sources: the types of the anthropic SDK; the streams recorded from the live service in pydantic/pydantic-ai
(tests/models/cassettes/test_anthropic); that library's notes on thinking blocks that are bound to their prefix; and
the service's errors as quoted in tghamm/Anthropic.SDK 50, vercel/ai 9330 and james-6-23/codex2api 613.
"""

import base64
import json
import re

from tests.support.hosted.exchange import Asked, Refusal, halves, sign

_TYPES = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error"}


def error(refusal):
    return {"type": "error", "error": {"type": _TYPES.get(refusal.status, "api_error"), "message": refusal.message}}


def listing(windows):
    return {"data": [{"type": "model", "id": name, "max_input_tokens": window} for name, window in windows.items()]}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read(body, headers, path):
    asked = Asked("messages", body["model"], headers.get("authorization", "").removeprefix("Bearer "), body)
    if "max_tokens" not in body:
        raise Refusal("max_tokens: Field required")
    system = _blocks(body.get("system") or [])
    asked.system = "".join(block["text"] for block in system)
    asked.tools = [tool["name"] for tool in body.get("tools", [])]
    asked.blocks = [*body.get("tools", []), *system]
    asked.effort = body.get("output_config", {}).get("effort", "")
    open_calls, seen = [], set()
    for number, message in enumerate(body["messages"]):
        before, blocks = list(asked.blocks), _blocks(message["content"])
        answered = [block["tool_use_id"] for block in blocks[: len(open_calls)] if block["type"] == "tool_result"]
        if sorted(answered) != sorted(open_calls):
            raise Refusal(
                f"messages.{number}: `tool_use` ids were found without `tool_result` blocks immediately after"
            )
        open_calls = []
        if not blocks:
            raise Refusal(f"messages.{number}: all messages must have non-empty content")
        for block in blocks:
            _check(asked, block, before, answered, f"messages.{number}")
            if block["type"] == "tool_use":
                if block["id"] in seen or not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                    raise Refusal(f"messages.{number}: `tool_use` ids must be unique, and match ^[a-zA-Z0-9_-]+$")
                seen.add(block["id"])
                open_calls.append(block["id"])
            asked.blocks.append(block)
        texts = [block["text"] for block in blocks if block["type"] == "text"]
        if texts or message["role"] == "assistant":
            asked.said.append((message["role"], "\n".join(texts)))
    if open_calls:
        raise Refusal("`tool_use` ids were found without `tool_result` blocks immediately after")
    return asked


def _check(asked, block, before, answered, place):
    if block["type"] == "text" and not block["text"].strip():
        raise Refusal(f"{place}: text content blocks must be non-empty")
    if block["type"] == "thinking":
        signed_for, _, prefix = block.get("signature", "").partition(".")
        if signed_for != sign(asked.model, asked.key) or "cache_control" in block:
            raise Refusal(f"{place}.content.0: Invalid `signature` in `thinking` block")
        if prefix != sign(before):
            raise Refusal(f"{place}.content.0: The block is bound to a different conversation")
        asked.signatures.append(block["signature"])
    elif block["type"] == "image":
        asked.images.append(base64.b64decode(block["source"]["data"]))
    elif block["type"] == "tool_result":
        if block["tool_use_id"] not in answered:
            raise Refusal(f"{place}: unexpected `tool_use_id` found in `tool_result` blocks")
        asked.said.append(("tool", "".join(part["text"] for part in _blocks(block["content"]))))


def stream(asked, answer, serial):
    usage = {"input_tokens": asked.tokens - asked.read - asked.written, "output_tokens": 1}
    usage |= {"cache_read_input_tokens": asked.read, "cache_creation_input_tokens": asked.written}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": asked.model, "content": []}
    yield {"type": "message_start", "message": message | {"stop_reason": None, "stop_sequence": None, "usage": usage}}
    yield {"type": "ping"}
    blocks = []
    if answer.thinking:
        signature = f"{sign(asked.model, asked.key)}.{sign(asked.blocks)}"
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in halves(answer.thinking)]
        deltas.append({"type": "signature_delta", "signature": signature})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if answer.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in halves(answer.text)]))
    for at, (name, arguments) in enumerate(answer.calls):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in halves(json.dumps(arguments))]
        blocks.append(({"type": "tool_use", "id": f"toolu_{serial}_{at}", "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield answer.pause
    if answer.ending == "overloaded":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    elif answer.ending != "broken":
        usual = "tool_use" if answer.calls else "end_turn"
        reason = {"length": "max_tokens", "filter": "refusal"}.get(answer.ending, usual)
        ending = {"stop_reason": reason, "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": usage | {"output_tokens": 50}}
        yield {"type": "message_stop"}

"""Chat completions as OpenRouter serves Claude: reasoning in `reasoning_details`, and marks on parts of content.

Sources: OpenRouter's SDK reference for its cache directive; and its reasoning details and cache marks as
pydantic/pydantic-ai reads and writes them (pydantic_ai/models/openrouter.py).
"""

import base64
import json

from tests.support.hosted.exchange import Asked, Refusal, halves, sign
from tests.support.model import delta, transcript_fault


def error(refusal):
    raw = json.dumps({"type": "error", "error": {"message": refusal.message}})
    return {"error": {"code": refusal.status, "message": "Provider returned error", "metadata": {"raw": raw}}}


def listing(windows):
    return {"data": [{"id": name, "context_length": window} for name, window in windows.items()]}


def blocks_of(body):
    """Each call of a reply is a block of its own once it has been translated for Claude."""
    blocks = list(body.get("tools", []))
    for message in body["messages"]:
        blocks.append({name: value for name, value in message.items() if name != "tool_calls"})
        blocks += message.get("tool_calls") or []
    return blocks


def read(body, headers, path):
    asked = Asked("chat", body["model"], headers.get("authorization", "").removeprefix("Bearer "), body)
    if fault := transcript_fault(body["messages"]):
        raise Refusal(fault)
    asked.tools = [tool["function"]["name"] for tool in body.get("tools", [])]
    asked.blocks = blocks_of(body)
    asked.effort = body.get("reasoning", {}).get("effort") or body.get("reasoning_effort", "")
    for message in body["messages"]:
        parts = [{"text": message["content"]}] if isinstance(message["content"], str) else message["content"]
        text = "\n".join(part["text"] for part in parts if "text" in part)
        asked.images += [base64.b64decode(p["image_url"]["url"].split(",")[1]) for p in parts if "image_url" in p]
        if message["role"] == "system":
            asked.system = text
        else:
            asked.said.append((message["role"], text))
        for detail in message.get("reasoning_details", []):
            if detail["signature"] != _signature(asked):
                raise Refusal("messages.1.content.0: Invalid `signature` in `thinking` block")
            asked.signatures.append(detail["signature"])
    return asked


def _signature(asked):
    return sign(asked.model, asked.key, asked.system, asked.said[0])


def stream(asked, answer, serial):
    detail = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    for piece in halves(answer.thinking):
        yield delta(reasoning=piece, reasoning_details=[detail | {"text": piece}])
    if answer.thinking:
        yield delta(reasoning_details=[detail | {"signature": _signature(asked)}])
    yield from (delta(content=piece) for piece in halves(answer.text))
    for at, (name, arguments) in enumerate(answer.calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        yield delta(tool_calls=[{"index": at, "id": f"toolu_{serial}_{at}", "type": "function", "function": function}])
    yield answer.pause
    if answer.ending == "overloaded":
        yield error(Refusal("Overloaded", 502))
    elif answer.ending != "broken":
        usual = "tool_calls" if answer.calls else "stop"
        yield delta({"length": "length", "filter": "content_filter"}.get(answer.ending, usual))
        details = {"cached_tokens": asked.read, "cache_write_tokens": asked.written}
        usage = {"prompt_tokens": asked.tokens, "completion_tokens": 50, "prompt_tokens_details": details}
        yield {"choices": [], "usage": usage}
        yield "[DONE]"

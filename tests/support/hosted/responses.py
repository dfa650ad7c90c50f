"""OpenAI's Responses.

Sources: the types of the openai SDK; the streams and errors recorded from the live service in pydantic/pydantic-ai
(tests/models/cassettes/test_openai_responses); and its errors as quoted in vercel/ai 7543 and anomalyco/opencode 5104.
"""

import base64
import json

from tests.support.hosted.exchange import Asked, Refusal, halves, sign


def error(refusal):
    return {"error": {"message": refusal.message, "type": "invalid_request_error", "param": None, "code": None}}


def read(body, headers, path):
    asked = Asked("responses", body["model"], headers.get("authorization", "").removeprefix("Bearer "), body)
    asked.system = body.get("instructions") or ""
    asked.tools = [tool["name"] for tool in body.get("tools", [])]
    asked.blocks = [*body.get("tools", []), asked.system, *body["input"]]
    asked.effort = body.get("reasoning", {}).get("effort", "")
    open_calls, reasoned = set(), set()
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            _check_reasoning(asked, item, following)
            reasoned.add(item["id"].removeprefix("rs_"))
        elif kind == "function_call":
            if item.get("id") and item["id"].split("_")[1] not in reasoned:
                raise Refusal(
                    f"Item '{item['id']}' of type 'function_call' was provided without its required 'reasoning' item."
                )
            open_calls.add(item["call_id"])
            asked.said.append(("assistant", ""))
        elif kind == "function_call_output":
            if item["call_id"] not in open_calls:
                raise Refusal(f"No tool call found for function call output with call_id {item['call_id']}.")
            open_calls.remove(item["call_id"])
            asked.said.append(("tool", item["output"]))
        elif item["role"] in ("system", "developer"):
            asked.system = item["content"]
        else:
            parts = [{"text": item["content"]}] if isinstance(item["content"], str) else item["content"]
            asked.images += [base64.b64decode(part["image_url"].split(",")[1]) for part in parts if "image_url" in part]
            asked.said.append((item["role"], "\n".join(part["text"] for part in parts if "text" in part)))
    if open_calls:
        raise Refusal(f"No tool output found for tool call {open_calls.pop()}.")
    return asked


def _check_reasoning(asked, item, following):
    if not item.get("encrypted_content"):
        raise Refusal(
            f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false.", 404
        )
    if item["encrypted_content"] != sign(asked.model, asked.key, item["id"]):
        raise Refusal(f"The encrypted content for item {item['id']} could not be verified.")
    if not following.get("id"):
        raise Refusal(f"Item '{item['id']}' of type 'reasoning' was provided without its required following item.")
    asked.signatures.append(item["encrypted_content"])


def stream(asked, answer, serial):
    for number, event in enumerate(_events(asked, answer, serial)):
        yield event | {"sequence_number": number} if isinstance(event, dict) else event


def _events(asked, answer, serial):
    response = {"id": f"resp_{serial}", "object": "response", "created_at": 1, "model": asked.model, "output": []}
    response |= {"status": "in_progress", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    yield {"type": "response.created", "response": response}
    items = []
    if answer.thinking:
        item = {"type": "reasoning", "id": f"rs_{serial}", "summary": []}
        if "reasoning.encrypted_content" in asked.body.get("include", []):
            item["encrypted_content"] = sign(asked.model, asked.key, item["id"])
        items.append((item, [], item))
    if answer.text:
        item = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "status": "in_progress", "content": []}
        place = {"content_index": 0, "logprobs": []}
        deltas = [{"type": "response.output_text.delta", "delta": piece} | place for piece in halves(answer.text)]
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        items.append((item, deltas, item | {"status": "completed", "content": [part]}))
    for at, (name, arguments) in enumerate(answer.calls):
        item = {"type": "function_call", "id": f"fc_{serial}_{at}", "call_id": f"call_{serial}_{at}", "name": name}
        text = json.dumps(arguments)
        deltas = [{"type": "response.function_call_arguments.delta", "delta": piece} for piece in halves(text)]
        items.append((item | {"arguments": ""}, deltas, item | {"arguments": text, "status": "completed"}))
    for index, (item, deltas, whole) in enumerate(items):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield from (delta | {"item_id": item["id"], "output_index": index} for delta in deltas)
        yield {"type": "response.output_item.done", "output_index": index, "item": whole}
    yield answer.pause
    usage = {"input_tokens": asked.tokens, "output_tokens": 50, "total_tokens": asked.tokens + 50}
    usage |= {"input_tokens_details": {"cached_tokens": asked.read}, "output_tokens_details": {"reasoning_tokens": 20}}
    response = response | {"output": [whole for *_, whole in items], "usage": usage}
    if answer.ending == "stop":
        yield {"type": "response.completed", "response": response | {"status": "completed"}}
    elif answer.ending == "overloaded":
        failure = {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
        yield {"type": "response.failed", "response": response | failure}
    elif answer.ending != "broken":
        reason = {"reason": "max_output_tokens" if answer.ending == "length" else "content_filter"}
        yield {
            "type": "response.incomplete",
            "response": response | {"status": "incomplete", "incomplete_details": reason},
        }

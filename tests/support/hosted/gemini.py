"""Google's Gemini API.

Sources: the types of the google-genai SDK; the streams recorded from the live service in pydantic/pydantic-ai
(tests/models/cassettes/test_google); that library's notes on the placeholder signature; and the service's errors as
quoted in lbjlaq/Antigravity-Manager 733 and openclaw/openclaw 7279.
"""

import base64
import re

from tests.support.hosted.exchange import Asked, Refusal, halves, sign

_STATUSES = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
_PLACEHOLDER = b"skip_thought_signature_validator"


def error(refusal):
    status = _STATUSES.get(refusal.status, "UNAVAILABLE")
    return {"error": {"code": refusal.status, "message": refusal.message, "status": status}}


def listing(windows):
    return {"models": [{"name": f"models/{name}", "inputTokenLimit": window} for name, window in windows.items()]}


def _bytes(text):
    return base64.urlsafe_b64decode(text.replace("+", "-").replace("/", "_") + "==")


def read(body, headers, path):
    asked = Asked("gemini", re.search(r"models/(.+):stream", path)[1], headers.get("x-goog-api-key", ""), body)
    asked.system = "".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", []))
    asked.tools = [each["name"] for tool in body.get("tools", []) for each in tool["functionDeclarations"]]
    asked.blocks = [*body.get("tools", []), asked.system]
    thinking = body.get("generationConfig", {}).get("thinkingConfig", {})
    asked.effort = (thinking.get("thinkingLevel") or thinking.get("thinking_level") or "").lower()
    open_calls, unsigned = [], False
    for content in body["contents"]:
        parts = content["parts"]
        answered = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
        if answered != open_calls:
            raise Refusal("The number of function response parts must equal the number of function call parts.")
        calls = [part for part in parts if "functionCall" in part]
        open_calls = [part["functionCall"]["name"] for part in calls]
        for part in parts:
            _take(asked, part)
        texts = [part["text"] for part in parts if "text" in part and not part.get("thought")]
        if texts or content["role"] == "model":
            asked.said.append(("assistant" if content["role"] == "model" else "user", "\n".join(texts)))
        if texts and content["role"] == "user":  # only the current turn's calls are checked
            unsigned = False
        unsigned = unsigned or bool(calls and "thoughtSignature" not in calls[0])
    if open_calls:
        raise Refusal("Please ensure that function response turn comes immediately after a function call turn.")
    if unsigned:
        raise Refusal("Function call is missing a thought_signature in functionCall parts.")
    return asked


def _take(asked, part):
    asked.blocks.append(part)
    if (signature := part.get("thoughtSignature")) and _bytes(signature) != _PLACEHOLDER:
        if _bytes(signature) != base64.b64decode(sign(asked.model, asked.key)):
            raise Refusal("Corrupted thought signature.")
        asked.signatures.append(signature)
    if "inlineData" in part:
        asked.images.append(_bytes(part["inlineData"]["data"]))
    elif "functionResponse" in part:
        asked.said.append(("tool", "".join(part["functionResponse"]["response"].values())))


def stream(asked, answer, serial):
    def chunk(*parts, **more):
        usage = {"promptTokenCount": asked.tokens, "cachedContentTokenCount": asked.read}
        usage |= {"candidatesTokenCount": 30, "thoughtsTokenCount": 20, "totalTokenCount": asked.tokens + 50}
        candidate = {"content": {"role": "model", "parts": list(parts)}, "index": 0} | more
        return {
            "candidates": [candidate],
            "usageMetadata": usage,
            "modelVersion": asked.model,
            "responseId": str(serial),
        }

    signed = {"thoughtSignature": sign(asked.model, asked.key)} if answer.thinking else {}
    yield from (chunk({"text": piece, "thought": True}) for piece in halves(answer.thinking))
    yield from (chunk({"text": piece}) for piece in halves(answer.text))
    if answer.calls:
        first, *rest = ({"functionCall": {"name": name, "args": arguments}} for name, arguments in answer.calls)
        yield chunk(first | signed, *rest)
    yield answer.pause
    if answer.ending == "overloaded":
        yield error(Refusal("The model is overloaded.", 503))
    elif answer.ending != "broken":
        reason = {"length": "MAX_TOKENS", "filter": "SAFETY"}.get(answer.ending, "STOP")
        yield chunk({"text": ""} | ({} if answer.calls else signed), finishReason=reason)

"""Trajectories in the forms that trainers read, and cut down to a budget of tokens."""

import json
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal

from perdure.core.errors import UsageError, require_extra
from perdure.core.text import clip

Trajectory = dict[str, Any]
Message = dict[str, Any]
Form = Literal["sharegpt", "openai"]
_NO_CALLS = {"count": 0, "success": 0, "failure": 0}
_HOW_TO_CALL = (
    "The functions that you can call are listed below. To call one, write "
    '{"name": ..., "arguments": {...}} as JSON between tool_call tags. Its result comes between tool_response tags.'
)


def _tagged(tag: str, value: Any) -> str:
    """JSON between tags. Text inside it cannot close them."""
    text = json.dumps(value, ensure_ascii=False).replace("</tool", "<\\/tool")
    return f"<{tag}>\n{text}\n</{tag}>"


def _text(message: Message) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(part.get("text", "[image]") for part in content)


def conversations(trajectory: Trajectory) -> list[dict[str, str]]:
    """ShareGPT turns, with calls and results as tagged text. The results of one step share a turn."""
    turns: list[dict[str, str]] = []
    names: dict[str, str] = {}
    for message in trajectory["messages"]:
        role = message["role"]
        parts = [_text(message)]
        if role == "system" and trajectory["tools"]:
            parts += [_HOW_TO_CALL, _tagged("tools", [tool["function"] for tool in trajectory["tools"]])]
        elif role == "assistant":
            thought = message.get("reasoning_content", "").strip()
            if not parts[0].lstrip().startswith("<think>"):
                parts.insert(0, f"<think>\n{thought}\n</think>" if thought else "<think>\n</think>")
            for call in message.get("tool_calls", []):
                names[call["id"]] = name = call["function"]["name"]
                parts.append(
                    _tagged("tool_call", {"name": name, "arguments": json.loads(call["function"]["arguments"])})
                )
        elif role == "tool":
            call_id = message["tool_call_id"]
            parts = [_tagged("tool_response", {"tool_call_id": call_id, "name": names[call_id], "content": parts[0]})]
            if turns[-1]["from"] == "tool":
                parts.insert(0, turns.pop()["value"])
        speaker = {"user": "human", "assistant": "gpt"}.get(role, role)
        turns.append({"from": speaker, "value": "\n".join(filter(None, parts))})
    return turns


def write(path: Path, trajectories: Iterable[Trajectory], form: Form) -> int:
    """Write the file in one step. Every line has the same fields and types, which column stores need."""
    every = list(trajectories)
    tools = sorted({name for each in every for name in each["tool_stats"]})
    rewarded = any(each["reward"] is not None for each in every)
    staged = path.with_name(f".{path.name}.partial")
    with staged.open("w", encoding="utf-8") as file:
        for each in every:
            body = (
                {"conversations": conversations(each)}
                if form == "sharegpt"
                else {n: each[n] for n in ("messages", "tools")}
            )
            facts = {name: each[name] for name in ("timestamp", "model", "completed", "session", "error")}
            facts["prompt_index"] = each.get("prompt_index", -1)
            facts |= {"reward": each["reward"]} if rewarded else {}
            facts |= {"tool_stats": {name: each["tool_stats"].get(name, _NO_CALLS) for name in tools}} if tools else {}
            # Some readers end a line at these characters too.
            line = json.dumps(body | facts, ensure_ascii=False).translate(
                {c: f"\\u{c:04x}" for c in (0x85, 0x2028, 0x2029)}
            )
            file.write(f"{line}\n")
    os.replace(staged, path)
    return len(every)


@cache
def load_tokenizer(name: str) -> Any:
    """A tokenizer from a folder, or by its name on the Hugging Face hub. No code of its own is run."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    transformers = require_extra("transformers", "research")
    try:
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot load the tokenizer {name!r}: {str(error).splitlines()[0]}") from error


def compressed(trajectory: Trajectory, budget: int, count: Callable[[str], int]) -> Trajectory | None:
    """Keep the start and the end, and drop whole steps between them. None if even those cannot be made to fit."""
    steps: list[list[Message]] = []
    for message in trajectory["messages"]:
        if message["role"] == "tool":
            steps[-1].append(message)
        else:
            steps.append([message])

    def candidate(dropped: int, longest: int | None = None) -> Trajectory:
        note = [[{"role": "user", "content": f"[{dropped} steps are left out here.]"}]] if dropped else []
        kept = [message for step in (*steps[:2], *note, *steps[2 + dropped :]) for message in step]
        cut = [m | {"content": clip(m["content"], longest)} if longest and m["role"] == "tool" else m for m in kept]
        return trajectory | {"messages": cut}

    def fits(tried: Trajectory) -> bool:
        return sum(count(turn["value"]) for turn in conversations(tried)) <= budget

    for longest in (None, 2000, 200):
        # The last two steps stay, so that the answer keeps the result that it rests on.
        fewest = 0
        most = max(0, len(steps) - 4)
        if fits(candidate(0, longest)):
            return candidate(0, longest)
        if fits(candidate(most, longest)):
            while most - fewest > 1:
                middle = (fewest + most) // 2
                fewest, most = (fewest, middle) if fits(candidate(middle, longest)) else (middle, most)
            return candidate(most, longest)
    return None

"""Trajectories in the forms that trainers read, and cut down to a budget of tokens."""

import json
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypedDict

from perdure.core.errors import UsageError, require_extra
from perdure.core.text import clip
from perdure.schemas.batches import ToolCounts, Trajectory

Message = dict[str, Any]  # as OpenAI's chat completions take it
Form = Literal["sharegpt", "openai"]
_NO_CALLS = ToolCounts(count=0, success=0, failure=0)
# Some readers end a line at these characters too.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_HOW_TO_CALL = (
    "The functions that you can call are listed below. To call one, write "
    '{"name": ..., "arguments": {...}} as JSON between tool_call tags. Its result comes between tool_response tags.'
)


class Transcript(TypedDict):
    """The part of a trajectory that a model reads and writes, in OpenAI's form."""

    messages: list[Message]
    tools: list[dict[str, Any]]


def transcript_of(trajectory: Trajectory) -> Transcript:
    return Transcript(messages=trajectory.messages, tools=trajectory.tools)


def _tagged(tag: str, value: Any) -> str:
    """JSON between tags. Text inside it cannot close them."""
    text = json.dumps(value, ensure_ascii=False).replace("</tool", "<\\/tool")
    return f"<{tag}>\n{text}\n</{tag}>"


def _text(message: Message) -> str:
    content = message["content"]
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "[image]") for part in content)


def _thought(message: Message) -> str:
    if reasoning := message.get("reasoning_content", "").strip():
        return f"<think>\n{reasoning}\n</think>"
    return "<think>\n</think>"


def conversations(transcript: Transcript) -> list[dict[str, str]]:
    """ShareGPT turns, with calls and results as tagged text. The results of one step share a turn."""
    turns: list[dict[str, str]] = []
    names: dict[str, str] = {}
    for message in transcript["messages"]:
        role: str = message["role"]
        parts = [_text(message)]
        if role == "system" and transcript["tools"]:
            parts += [_HOW_TO_CALL, _tagged("tools", [tool["function"] for tool in transcript["tools"]])]
        elif role == "assistant":
            if not parts[0].lstrip().startswith("<think>"):
                parts.insert(0, _thought(message))
            for call in message.get("tool_calls", []):
                name = call["function"]["name"]
                arguments = json.loads(call["function"]["arguments"])
                names[call["id"]] = name
                parts.append(_tagged("tool_call", {"name": name, "arguments": arguments}))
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
    tools = sorted({name for trajectory in every for name in trajectory.tool_stats})
    rewarded = any(trajectory.reward is not None for trajectory in every)
    staged = path.with_name(f".{path.name}.partial")
    with staged.open("w", encoding="utf-8") as file:
        for trajectory in every:
            line = json.dumps(_record(trajectory, form, tools, rewarded), ensure_ascii=False)
            file.write(f"{line.translate(_LINE_BREAKS)}\n")
    os.replace(staged, path)
    return len(every)


def _record(trajectory: Trajectory, form: Form, tools: list[str], rewarded: bool) -> dict[str, object]:
    record: dict[str, object] = {}
    if form == "sharegpt":
        record["conversations"] = conversations(transcript_of(trajectory))
    else:
        record.update(transcript_of(trajectory))
    record.update(
        timestamp=trajectory.timestamp.isoformat(),
        model=trajectory.model,
        completed=trajectory.completed,
        session=trajectory.session,
        error=trajectory.error,
        prompt_index=-1 if trajectory.prompt_index is None else trajectory.prompt_index,
    )
    if rewarded:
        record["reward"] = trajectory.reward
    if tools:
        record["tool_stats"] = {name: trajectory.tool_stats.get(name, _NO_CALLS).model_dump() for name in tools}
    return record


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


def compressed(transcript: Transcript, budget: int, count: Callable[[str], int]) -> Transcript | None:
    """Keep the start and the end, and drop whole steps between them. None if even those cannot be made to fit."""
    steps: list[list[Message]] = []
    for message in transcript["messages"]:
        if message["role"] == "tool":
            steps[-1].append(message)
        else:
            steps.append([message])

    def candidate(dropped: int, longest: int | None) -> Transcript:
        kept = steps[:2]
        if dropped:
            kept.append([{"role": "user", "content": f"[{dropped} steps are left out here.]"}])
        kept += steps[2 + dropped :]
        messages = [_clipped(message, longest) for step in kept for message in step]
        return Transcript(messages=messages, tools=transcript["tools"])

    def fits(tried: Transcript) -> bool:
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
                if fits(candidate(middle, longest)):
                    most = middle
                else:
                    fewest = middle
            return candidate(most, longest)
    return None


def _clipped(message: Message, longest: int | None) -> Message:
    if longest and message["role"] == "tool":
        return message | {"content": clip(message["content"], longest)}
    return message

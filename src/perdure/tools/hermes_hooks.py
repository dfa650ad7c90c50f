"""The input and output of a shell hook that was written for Hermes Agent."""

import json
from typing import Any

from perdure.core.settings.hooks import HERMES_EVENTS


def as_input(given: dict[str, Any]) -> dict[str, Any]:
    extra = {"turn_id": given["turn"]}
    if "result" in given:
        extra |= {"result": given["result"], "status": "ok" if given["ok"] else "error"}
    if given["event"] == "turn_end":
        extra |= {"completed": given["status"] == "completed", "interrupted": given["status"] == "cancelled"}
    return {
        "hook_event_name": next(name for name, event in HERMES_EVENTS.items() if event == given["event"]),
        "tool_name": given.get("tool"),
        "tool_input": given.get("arguments"),
        "session_id": given["session"],
        "cwd": given["directory"],
        "extra": extra,
    }


def reason_to_block(output: str) -> str | None:
    """Such a hook blocks by what it prints, whatever its exit code."""
    try:
        verdict = json.loads(output)
    except (ValueError, RecursionError):
        return None
    if not isinstance(verdict, dict) or "block" not in (verdict.get("action"), verdict.get("decision")):
        return None
    return str(verdict.get("message") or verdict.get("reason") or "It gave no reason.")

"""An Atropos environment: groups of rollouts, posted as tokens, masks and scores."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import httpx2

from perdure.client import SyncClient
from perdure.core.errors import PerdureError, UsageError
from perdure.core.ids import token
from perdure.research import batches
from perdure.research.trajectories import Message, Trajectory, conversations
from perdure.schemas.batches import Batch, Item

MASKED = -100
_BATCHES_AHEAD = 2  # rollouts further ahead of the trainer than this would come from a stale model


def tokens_and_mask(trajectory: Trajectory, tokenizer: Any) -> tuple[list[int], list[int]]:
    """The rollout in the model's chat template. The mask repeats the tokens that the model wrote, and no others."""
    if not tokenizer.chat_template:
        raise UsageError("The tokenizer has no chat template. Name that of the instruction-tuned model.")
    native = "tools" in str(tokenizer.chat_template)
    messages = _with_parsed_arguments(trajectory["messages"]) if native else _as_plain_text(trajectory)
    options = {"tokenize": False, "tools": (trajectory["tools"] or None) if native else None}
    tokens: list[int] = []
    mask: list[int] = []
    covered = ""
    for index in (n for n, message in enumerate(messages) if message["role"] == "assistant"):
        prompt = tokenizer.apply_chat_template(messages[:index], add_generation_prompt=True, **options)
        whole = tokenizer.apply_chat_template(messages[: index + 1], **options).rstrip("\n")
        if not (prompt.startswith(covered) and whole.startswith(prompt)):
            raise UsageError("This chat template rewrites earlier messages, so a rollout is not one sequence.")
        given, written = (
            tokenizer.encode(t, add_special_tokens=False) for t in (prompt[len(covered) :], whole[len(prompt) :])
        )
        tokens += given + written
        mask += [MASKED] * len(given) + written
        covered = whole
    return tokens, mask


def _with_parsed_arguments(messages: list[Message]) -> list[Message]:
    def parsed(call: dict[str, Any]) -> dict[str, Any]:
        return call | {"function": call["function"] | {"arguments": json.loads(call["function"]["arguments"])}}

    return [m | {"tool_calls": [*map(parsed, m["tool_calls"])]} if "tool_calls" in m else m for m in messages]


def _as_plain_text(trajectory: Trajectory) -> list[Message]:
    """For a template that would drop tools and calls."""
    roles = {"human": "user", "gpt": "assistant", "tool": "user", "system": "system"}
    turns = conversations(trajectory)
    return [
        {"role": roles[t["from"]], "content": t["value"].removeprefix("<think>\n</think>").lstrip("\n")} for t in turns
    ]


@dataclass
class Environment:
    client: SyncClient
    url: str
    tokenizer: Any
    options: dict[str, Any]  # further fields of each group's Batch
    report: Callable[[str], None]
    group_size: int = 4
    max_tokens: int = 8192

    def run(self, items: list[Item], groups: int) -> int:
        """Roll out `groups` prompts, cycling through `items`. Returns how many groups were posted."""
        wanted = {
            "desired_name": "perdure",
            "weight": 1,
            "group_size": self.group_size,
            "max_token_length": self.max_tokens,
        }
        if "env_id" not in (joined := self._call("POST", "/register-env", wanted)):
            self.report("Waiting for the trainer to start.")
        while "env_id" not in joined:
            time.sleep(1)
            joined = self._call("POST", "/register-env", wanted)
        own = {"env_id": joined["env_id"]}
        posted = 0
        try:
            trainer = self._call("GET", "/info")
            for number in range(groups):
                while (
                    self._call("GET", "/status-env", own)["queue_size"] * self.group_size
                    >= _BATCHES_AHEAD * trainer["batch_size"]
                ):
                    time.sleep(1)
                if group := self._group(items[number % len(items)], min(self.max_tokens, trainer["max_token_len"])):
                    self._call("POST", "/scored_data", group | own)
                    posted += 1
                self.report(f"Group {number + 1} of {groups}: {group['scores'] if group else 'too long or unanswered'}")
        finally:
            self._call("POST", "/disconnect-env", own)
        return posted

    def _group(self, item: Item, longest: int) -> dict[str, Any] | None:
        batch = Batch(items=[item] * self.group_size, key=token(12), concurrency=self.group_size, **self.options)
        started = batches.start(self.client, batch)["id"]
        batches.wait(self.client, started)
        rollouts = list(batches.trajectories(self.client, started))
        pairs = [tokens_and_mask(rollout, self.tokenizer) for rollout in rollouts]
        if not all(0 < len(tokens) <= longest for tokens, _ in pairs):
            return None
        return {
            "tokens": [p[0] for p in pairs],
            "masks": [p[1] for p in pairs],
            "scores": [r["reward"] for r in rollouts],
        }

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        try:
            return httpx2.request(method, self.url.rstrip("/") + path, json=body, timeout=60).raise_for_status().json()
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise PerdureError(f"The Atropos API at {self.url} failed: {error}. Is `run-api` running?") from error

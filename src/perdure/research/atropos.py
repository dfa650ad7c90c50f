"""An Atropos environment: groups of rollouts, posted as tokens, masks and scores."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, TypedDict

import httpx2

from perdure.client import SyncClient
from perdure.core.errors import PerdureError, UsageError
from perdure.core.ids import token
from perdure.research import batches
from perdure.research.trajectories import Message, conversations, transcript_of
from perdure.schemas.batches import Batch, Item, Trajectory

MASKED = -100
_BATCHES_AHEAD = 2  # rollouts further ahead of the trainer than this would come from a stale model


class RolloutOptions(TypedDict):
    """The fields of each group's Batch that the user chooses."""

    model: str | None
    backend: str | None
    yes: bool


@dataclass
class _ScoredGroup:
    tokens: list[list[int]] = field(default_factory=list)
    masks: list[list[int]] = field(default_factory=list)
    scores: list[float | None] = field(default_factory=list)


def tokens_and_mask(trajectory: Trajectory, tokenizer: Any) -> tuple[list[int], list[int]]:
    """The rollout in the model's chat template. The mask repeats the tokens that the model wrote, and no others."""
    if not tokenizer.chat_template:
        raise UsageError("The tokenizer has no chat template. Name that of the instruction-tuned model.")
    if "tools" in str(tokenizer.chat_template):
        messages = [_with_parsed_arguments(message) for message in trajectory.messages]
        tools = trajectory.tools or None
    else:
        messages = _as_plain_text(trajectory)
        tools = None
    options = {"tokenize": False, "tools": tools}
    tokens: list[int] = []
    mask: list[int] = []
    covered = ""
    for index in (n for n, message in enumerate(messages) if message["role"] == "assistant"):
        prompt = tokenizer.apply_chat_template(messages[:index], add_generation_prompt=True, **options)
        whole = tokenizer.apply_chat_template(messages[: index + 1], **options).rstrip("\n")
        if not (prompt.startswith(covered) and whole.startswith(prompt)):
            raise UsageError("This chat template rewrites earlier messages, so a rollout is not one sequence.")
        given = tokenizer.encode(prompt[len(covered) :], add_special_tokens=False)
        written = tokenizer.encode(whole[len(prompt) :], add_special_tokens=False)
        tokens += given + written
        mask += [MASKED] * len(given) + written
        covered = whole
    return tokens, mask


def _with_parsed_arguments(message: Message) -> Message:
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        function = call["function"]
        calls.append(call | {"function": function | {"arguments": json.loads(function["arguments"])}})
    return message | {"tool_calls": calls}


def _as_plain_text(trajectory: Trajectory) -> list[Message]:
    """For a template that would drop tools and calls."""
    roles = {"human": "user", "gpt": "assistant", "tool": "user", "system": "system"}
    messages = []
    for turn in conversations(transcript_of(trajectory)):
        content = turn["value"].removeprefix("<think>\n</think>").lstrip("\n")
        messages.append({"role": roles[turn["from"]], "content": content})
    return messages


@dataclass
class Environment:
    client: SyncClient
    url: str
    tokenizer: Any
    options: RolloutOptions
    report: Callable[[str], None]
    group_size: int = 4
    max_tokens: int = 8192

    def run(self, items: list[Item], groups: int) -> int:
        """Roll out `groups` prompts, cycling through `items`. Returns how many groups were posted."""
        own = {"env_id": self._register()}
        posted = 0
        try:
            trainer = self._call("GET", "/info")
            for number in range(groups):
                self._wait_for_room(own, trainer["batch_size"])
                group = self._group(items[number % len(items)], min(self.max_tokens, trainer["max_token_len"]))
                if group:
                    self._call("POST", "/scored_data", asdict(group) | own)
                    posted += 1
                    self.report(f"Group {number + 1} of {groups}: {group.scores}")
                else:
                    self.report(f"Group {number + 1} of {groups}: too long or unanswered")
        finally:
            self._call("POST", "/disconnect-env", own)
        return posted

    def _register(self) -> int:
        """Returns this environment's id, once the trainer has started."""
        wanted = {
            "desired_name": "perdure",
            "weight": 1,
            "group_size": self.group_size,
            "max_token_length": self.max_tokens,
        }
        joined = self._call("POST", "/register-env", wanted)
        if "env_id" not in joined:
            self.report("Waiting for the trainer to start.")
        while "env_id" not in joined:
            time.sleep(1)
            joined = self._call("POST", "/register-env", wanted)
        env_id: int = joined["env_id"]
        return env_id

    def _wait_for_room(self, own: dict[str, int], batch_size: int) -> None:
        while self._call("GET", "/status-env", own)["queue_size"] * self.group_size >= _BATCHES_AHEAD * batch_size:
            time.sleep(1)

    def _group(self, item: Item, longest: int) -> _ScoredGroup | None:
        batch = Batch(items=[item] * self.group_size, key=token(12), concurrency=self.group_size, **self.options)
        started = batches.start(self.client, batch)
        batches.wait(self.client, started.id)
        group = _ScoredGroup()
        for rollout in batches.trajectories(self.client, started.id):
            tokens, mask = tokens_and_mask(rollout, self.tokenizer)
            group.tokens.append(tokens)
            group.masks.append(mask)
            group.scores.append(rollout.reward)
        if not all(0 < len(tokens) <= longest for tokens in group.tokens):
            return None
        return group

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        try:
            return httpx2.request(method, self.url.rstrip("/") + path, json=body, timeout=60).raise_for_status().json()
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise PerdureError(f"The Atropos API at {self.url} failed: {error}. Is `run-api` running?") from error

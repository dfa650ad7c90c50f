"""A request and an answer in terms that all the protocols share."""

import base64
import hashlib
import json
from dataclasses import dataclass, field


class Refusal(Exception):
    def __init__(self, message, status=400, **headers):
        self.message, self.status, self.headers = message, status, headers


@dataclass
class Answer:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments) pairs
    thinking: str = "Let me see."
    ending: str = "stop"  # or length, filter, broken (the connection closes early) or overloaded
    pause: object = None  # a function to run in the middle of the stream


@dataclass
class Asked:
    api: str
    model: str
    key: str
    body: dict
    system: str = ""
    tools: list = field(default_factory=list)
    said: list = field(default_factory=list)  # (role, text), the role being user, assistant or tool
    images: list = field(default_factory=list)  # as bytes
    signatures: list = field(default_factory=list)
    blocks: list = field(default_factory=list)  # in the order in which a prefix cache reads them
    effort: str = ""
    read: int = 0
    written: int = 0

    @property
    def tokens(self):
        return sum(map(tokens_in, self.blocks))

    @property
    def user(self):
        return next(text for role, text in reversed(self.said) if role == "user")

    @property
    def results(self):
        """Those of the latest step."""
        last = max((at for at, (role, _) in enumerate(self.said) if role == "assistant"), default=-1)
        return [text for role, text in self.said[last + 1 :] if role == "tool"]


def unmarked(block):
    """A block's bytes without its cache mark, which is no part of the prefix."""
    if isinstance(block, dict):
        return {name: unmarked(value) for name, value in block.items() if name != "cache_control"}
    return [unmarked(each) for each in block] if isinstance(block, list) else block


def tokens_in(block):
    return len(json.dumps(unmarked(block), ensure_ascii=False, separators=(",", ":")).encode()) // 4


def sign(*bound_to):
    return base64.b64encode(hashlib.sha256(json.dumps(unmarked(list(bound_to))).encode()).digest()).decode()


def halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]

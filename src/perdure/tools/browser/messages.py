"""What a worker and a browser's process say to each other: a greeting, one request and one reply, a line each."""

import json
from typing import Literal

from pydantic import BaseModel

from perdure.core.settings.tools import BrowserSettings
from perdure.core.text import storable_json

GREETING = b"ready\n"
MAX_LINE_BYTES = 40_000_000
MAX_TREE_CHARACTERS = 2_000_000
START_SECONDS = 60
CLOSE_SECONDS = 5

Verb = Literal["navigate", "snapshot", "click", "type", "select", "press", "scroll", "back", "screenshot", "download"]


class Action(BaseModel):
    verb: Verb
    ref: str = ""
    text: str = ""  # the URL, text, key, direction or file name
    options: list[str] = []
    confirm: bool = False  # whether a dialog that asks something gets OK
    answer: str = ""  # for a dialog that asks for text


class Rights(BaseModel):
    """Which private addresses may be reached, and how a refusal is worded."""

    allow: list[str] = []
    is_guest: bool = False


class Request(BaseModel):
    session: str
    action: Action
    rights: Rights
    settings: BrowserSettings

    @property
    def seconds(self) -> float:
        """The longest that an action may take: once to act, once to load and once to read."""
        return 3 * self.settings.timeout + 15


class Reply(BaseModel):
    error: str = ""
    notes: list[str] = []  # dialogs, tabs, downloads and refused requests since the last reply
    url: str = ""
    title: str = ""
    tree: str = ""
    jpeg: str = ""  # in base64
    file: str = ""  # where a download is on this machine

    def encoded(self) -> bytes:
        """A page's text may hold half a surrogate pair, which pydantic would refuse."""
        return json.dumps(storable_json(self.model_dump())).encode()

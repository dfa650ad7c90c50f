"""[[hooks]] and [checkpoints]: what happens around a turn's calls."""

from typing import Literal

from pydantic import Field, field_validator

from perdure.core.secrets import redact
from perdure.core.settings.section import Section

HookEvent = Literal["before_tool", "after_tool", "turn_end"]
HERMES_EVENTS: dict[str, HookEvent] = {
    "pre_tool_call": "before_tool",
    "post_tool_call": "after_tool",
    "on_session_end": "turn_end",
}


class Hook(Section):
    event: HookEvent = Field(description="When it runs.")
    command: str = Field(min_length=1, max_length=20_000, description="It gets the event as JSON on standard input.")
    tools: list[str] = Field(["*"], description="The tools that it is for, as globs.")
    directory: str = Field("", description="If set, it is only for sessions in this folder.")
    timeout: float = Field(60, gt=0, le=3600, description="Seconds after which it is killed, and has failed.")
    format: Literal["perdure", "hermes"] = Field("perdure", description="hermes runs a shell hook of Hermes Agent.")

    @field_validator("command")
    @classmethod
    def _without_secrets(cls, command: str) -> str:
        if redact(command) != command:
            raise ValueError("it holds a secret, and is stored with every turn; have the command read it from a file")
        return command


class CheckpointSettings(Section):
    enabled: bool = Field(True, description="Record the workspace around a turn's changes, for diff and rewind.")

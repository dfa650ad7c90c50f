"""[server]: the HTTP API. Its token is PERDURE_SERVER_KEY, in .env."""

from typing import Literal

from pydantic import Field

from perdure.core.settings.section import Section


class ServerSettings(Section):
    host: str = Field(
        "127.0.0.1", description="The address to listen on. Beyond loopback the token needs 16 characters."
    )
    port: int = Field(8642, ge=1, le=65535, description="The port to listen on.")
    risky: Literal["deny", "ask", "allow"] = Field("deny", description="Risky actions in a chat completion.")
    max_body_bytes: int = Field(32_000_000, ge=1000, le=64_000_000, description="Past this, a request gets 413.")
    requests_per_minute: int = Field(
        6000, ge=1, description="For callers who have the token, together. Those without share another 60."
    )

"""[server]: the HTTP API. Its token is PERDURE_SERVER_KEY, in .env."""

from typing import Literal

from pydantic import Field

from perdure.core.settings.section import Section


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(8642, ge=1, le=65535)
    risky: Literal["deny", "ask", "allow"] = Field("deny", description="Risky actions in a chat completion.")
    max_body_bytes: int = Field(32_000_000, ge=1000, le=64_000_000)
    requests_per_minute: int = Field(6000, ge=1, description="For callers who have the token, together.")

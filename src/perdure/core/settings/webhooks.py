"""[webhooks.NAME]: deliveries to /hooks/NAME on `perdure serve` become the event NAME."""

from typing import Annotated, Literal

from pydantic import Field

from perdure.core.settings.section import Section

WebhookName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]*$", max_length=100)]


class Webhook(Section):
    signature: Literal["github", "standard"] = Field(description="GitHub's, or that of Standard Webhooks.")
    secret_env: str = Field(pattern=r"^[A-Z_][A-Z0-9_]*$", description="The name of its secret in .env.")
    events: list[str] = Field(
        default_factory=list, description="Only these of GitHub's events, or of the body's types."
    )
    per_minute: int = Field(600, ge=1, description="Deliveries with a good signature.")

"""What a way in hands over to start a turn."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_MESSAGE_CHARACTERS = 1_000_000
MAX_SCRIPT_CHARACTERS = 500_000
MAX_IMAGE_BYTES = 15_000_000

Name = Annotated[str, Field(min_length=1, max_length=400)]
Dollars = Annotated[float, Field(gt=0, le=1_000_000_000, allow_inf_nan=False, strict=True)]


class Image(BaseModel):
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str = Field(max_length=MAX_IMAGE_BYTES * 4 // 3, pattern=r"^[A-Za-z0-9+/]+=*$", description="Base64.")


class Profile(BaseModel):
    """What makes a turn a chat, a sub-agent, a review, a job or a batch item. All run the same loop."""

    model_config = ConfigDict(extra="forbid")

    instructions: str = Field("", max_length=200_000, description="Added to the system prompt.")
    tools: list[Name] | None = Field(None, description="The only tools or toolsets that may run.")
    without: list[Name] = Field([], description="Tools or toolsets that may not run.")
    risky: Literal["ask", "allow", "deny"] = "ask"
    attended: bool = Field(True, description="Whether somebody may be there to answer a question.")
    recall: bool = Field(True, description="Whether the owner's memory, skills and history may be read.")
    learn: bool = Field(True, description="Whether the turn may change the owner's memory and skills.")
    max_steps: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    answer_schema: dict[str, Any] | None = Field(None, description="A JSON schema that the answer must meet.")
    setup: str = Field("", max_length=MAX_SCRIPT_CHARACTERS, description="A command to run in the sandbox first.")
    check: str = Field("", max_length=MAX_SCRIPT_CHARACTERS, description="A command that judges the answer, in $REPLY.")
    extends: str | None = Field(None, description="A turn whose prompt, tools and transcript come first.")
    extra: dict[str, Any] = Field({}, description="Data for the feature that started the turn, under its name.")

    def for_report(self) -> "Profile":
        """For the turn that hears how background work ended: the same rights, without what belonged to the request."""
        return self.model_copy(update={"extends": None, "setup": "", "check": ""})


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(max_length=MAX_MESSAGE_CHARACTERS)
    session: Name | None = None
    images: list[Image] = Field([], max_length=20)
    mode: Literal["queue", "steer", "redirect"] = Field(
        "queue", description="If a turn is running: wait for it, join it at its next step, or stop it."
    )
    key: Name | None = Field(None, description="Submitting the same key again returns the first turn.")
    model: Name | None = Field(None, description="PROVIDER, PROVIDER/NAME or NAME. The session keeps it.")
    backend: Name | None = Field(None, description="The session keeps it.")
    budget: Dollars | None = Field(None, description="The cap for this turn in dollars, in place of budget.turn.")
    directory: str | None = Field(None, max_length=4096, description="A new session's workspace.")
    environment: dict[str, str] = Field({}, max_length=5000)
    profile: Profile = Profile()
    source: Name = Field("api", description="The way in, such as cli or telegram.")

"""What a way in hands over to start a turn."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from perdure.core.money import Dollars
from perdure.schemas.base import Name, Omissible, StrictRequestBody

MAX_MESSAGE_CHARACTERS = 1_000_000
MAX_SCRIPT_CHARACTERS = 500_000
MAX_IMAGE_BYTES = 15_000_000

Risky = Literal["ask", "allow", "deny"]
Mode = Literal["queue", "steer", "redirect"]


class Image(BaseModel):
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str = Field(max_length=MAX_IMAGE_BYTES * 4 // 3, pattern=r"^[A-Za-z0-9+/]+=*$", description="Base64.")


class JobOrigin(BaseModel):
    """The job that a turn is a run of."""

    id: str
    name: str
    due: str
    late: bool
    when_changed: str = Field("", exclude_if=lambda command: not command)


class Goal(StrictRequestBody):
    """The turn goes on until this is met. With both, the judge is asked once the command passes."""

    until: str = Field("", max_length=MAX_SCRIPT_CHARACTERS, description="A command that must pass in the sandbox.")
    text: str = Field("", max_length=100_000, description="What a judging model must find done.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.until.strip() and not self.text.strip():
            raise ValueError("give until or text")
        return self


class ReviewOrigin(BaseModel):
    """What a review reads."""

    of: str = Field(description="The last of its turns.")
    why: str
    turns: list[str] = []
    steps: list[str] = Field([], description="The calls that it is shown, by their numbers from 1.")
    is_form: bool = Field(False, description="Whether it answers with a form, and has no tools.")


class Extra(BaseModel):
    """What the feature that started a turn needs to know again. A caller's own keys are kept."""

    model_config = ConfigDict(extra="allow")

    skills: Omissible[list[str]] = Field(None, description="Skills to put in front of the model.")
    deliver: Omissible[str] = Field(None, description="PLATFORM:CHAT or session:ID, where the reply goes.")
    by_voice: Omissible[bool] = Field(None, description="Whether the reply is spoken in that chat too.")
    job: Omissible[JobOrigin] = None
    review: Omissible[ReviewOrigin] = None

    @field_validator("skills", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        names = given if isinstance(given, list) else [given]
        return [str(name) for name in names] if given else None

    @field_validator("deliver", "by_voice", "job", "review", mode="wrap")
    @classmethod
    def _only_in_this_form(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Version 0.1.0 took anything under these names, and its rows must still open."""
        try:
            return validate(given)
        except ValidationError:
            return None


class Profile(StrictRequestBody):
    """What makes a turn a chat, a sub-agent, a review, a job or a batch item. All run the same loop."""

    instructions: str = Field("", max_length=200_000, description="Added to the system prompt.")
    tools: list[Name] | None = Field(None, description="The only tools or toolsets that may run.")
    without: list[Name] = Field([], description="Tools or toolsets that may not run.")
    risky: Risky = "ask"
    attended: bool = Field(True, description="Whether somebody may be there to answer a question.")
    recall: bool = Field(True, description="Whether the owner's memory, skills and history may be read.")
    learn: bool = Field(True, description="Whether the turn may change the owner's memory and skills.")
    max_steps: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    answer_schema: dict[str, Any] | None = Field(None, description="A JSON schema that the answer must meet.")
    setup: str = Field("", max_length=MAX_SCRIPT_CHARACTERS, description="A command to run in the sandbox first.")
    check: str = Field("", max_length=MAX_SCRIPT_CHARACTERS, description="A command that judges the answer, in $REPLY.")
    goal: Omissible[Goal] = None
    worktree: Omissible[Name] = Field(None, description="A branch, in whose own git worktree the turn works.")
    extends: str | None = Field(None, description="A turn whose prompt, tools and transcript come first.")
    extra: Extra = Extra()

    @classmethod
    def stored(cls, columns: dict[str, Any]) -> Self:
        """From a turn's row, which another version may have written."""
        return cls.model_validate({name: value for name, value in columns.items() if name in cls.model_fields})

    def for_report(self) -> Self:
        """For the turn that hears how background work ended: the same rights, without what belonged to the request."""
        job = self.extra.job and self.extra.job.model_copy(update={"when_changed": ""})
        cleared = {"extends": None, "setup": "", "check": "", "goal": None, "worktree": None}
        return self.model_copy(update=cleared | {"extra": self.extra.model_copy(update={"job": job})})


ServerText = Annotated[str, Field(max_length=32_000)]


class SessionServer(StrictRequestBody):
    """An MCP server that comes with a message. Its values are taken as written, and are kept out of the database."""

    name: str = Field(min_length=1, max_length=100)
    command: ServerText = ""
    args: list[ServerText] = Field([], max_length=200)
    env: dict[Name, ServerText] = Field({}, max_length=200)
    url: ServerText = ""
    headers: dict[Name, ServerText] = Field({}, max_length=200)
    transport: Literal["auto", "http", "sse"] = "auto"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        return self


class Submission(StrictRequestBody):
    text: str = Field(max_length=MAX_MESSAGE_CHARACTERS)
    session: Name | None = None
    images: list[Image] = Field([], max_length=20)
    mode: Mode = Field("queue", description="If a turn is running: wait for it, join it at its next step, or stop it.")
    key: Name | None = Field(None, description="Submitting the same key again returns the first turn.")
    model: Name | None = Field(None, description="PROVIDER, PROVIDER/NAME or NAME. The session keeps it.")
    backend: Name | None = Field(None, description="The session keeps it.")
    budget: Dollars | None = Field(None, description="The cap for this turn in dollars, in place of budget.turn.")
    directory: str | None = Field(None, max_length=4096, description="A new session's workspace.")
    environment: dict[str, str] = Field({}, max_length=5000)
    profile: Profile = Field(default_factory=Profile)
    mcp_servers: list[SessionServer] = Field([], max_length=50, description="For this turn, beside config.toml's.")
    source: Name = Field("api", description="The way in, such as cli or telegram.")

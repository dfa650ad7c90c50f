"""One short request with a tool, which shows whether a model's address, name and key work for an agent."""

import asyncio
import warnings
from dataclasses import dataclass

from perdure.core.home import Home
from perdure.core.pricing import cost_of, has_price
from perdure.core.secrets import Secrets
from perdure.core.settings.model import ModelChoice
from perdure.core.settings.section import nearest
from perdure.core.usage import Usage, dollars
from perdure.llm.advice import window_advice
from perdure.llm.errors import ModelError, RefusedError
from perdure.llm.models import Models
from perdure.llm.types import Request, Tool, UserMessage

_SECONDS = 60
_TOOL = Tool(
    "report",
    "Report a status.",
    {
        "type": "object",
        "properties": {"status": {"type": "string", "description": "One word."}},
        "required": ["status"],
    },
)
_REQUEST = Request(
    "This is a test of the connection.", [UserMessage("Call the report tool with the status OK.")], [_TOOL]
)


@dataclass(frozen=True)
class Probed:
    model: ModelChoice  # with what its server says
    called_tool: bool

    @property
    def warnings(self) -> list[str]:
        found = []
        if not self.called_tool:
            found.append("It did not call the tool that it was asked to, so it may make a poor agent.")
        if advice := window_advice(self.model):
            found.append(advice)
        return found


def probe(home: Home, secrets: Secrets, model: ModelChoice) -> Probed:
    """Raises a ModelError of one line, with the cause and the fix."""

    async def ask() -> Probed:
        async with Models(home, secrets) as models:
            described = await models.describe(model)
            impatient = described.model_copy(update={"timeout": min(model.timeout, _SECONDS)})
            try:
                return Probed(described, bool((await models.ask(impatient, _REQUEST)).calls))
            except RefusedError as error:
                served = await models.served_names(model)
                if described.name not in served and (near := nearest(described.name, served)):
                    raise ModelError(f"{error} The server has {near!r}.") from error
                raise

    with warnings.catch_warnings(action="ignore"):  # an SDK's own remarks on a model would break the one line
        return asyncio.run(ask())


def describe(home: Home, secrets: Secrets, model: ModelChoice) -> ModelChoice:
    """The model with what its server's list says. This costs nothing, and cannot fail."""

    async def look_up() -> ModelChoice:
        async with Models(home, secrets) as models:
            return await models.describe(model, load=False)

    return asyncio.run(look_up())


def facts_of(model: ModelChoice) -> str:
    """Its window and its price, in a few words."""
    window = f"a context of {model.context_window:,} tokens"
    # From a prompt short enough for the lowest tier.
    reading = cost_of(model, Usage(prompt_tokens=1000))
    writing = cost_of(model, Usage(completion_tokens=1000))
    if reading is None or writing is None:
        if has_price(model):
            return f"{window}; priced by the call"
        return f"{window}; price unknown (see model.price)"
    if not reading and not writing:
        return f"{window}; free"
    return f"{window}; {dollars(reading * 1000)} in and {dollars(writing * 1000)} out a million tokens"

"""One metered model call for a client's small jobs, such as the title of a chat."""

from perdure.core.errors import UsageError
from perdure.llm import answer_schemas
from perdure.llm.types import Request
from perdure.runtime.intake import settings_for
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import with_model
from perdure.schemas.completions import PlainCompletion, PlainRequest, PlainUsage

_PURPOSE = "plain"
_DEFAULT_INSTRUCTIONS = "Do what the message asks, and answer in the form that it asks for."


async def complete(runtime: Runtime, owner: str, request: PlainRequest) -> PlainCompletion:
    """The model for titles answers, if one is set. At the day's or the month's budget the call is refused."""
    if not request.text.strip():
        raise UsageError("The message is empty.")
    if request.answer_schema:
        answer_schemas.require_valid(request.answer_schema)
    settings = settings_for(runtime)
    settings = with_model(runtime, settings, settings.search.title_model)
    system = request.instructions or _DEFAULT_INSTRUCTIONS
    reply = await runtime.meter.aside(
        owner, _PURPOSE, settings, Request.single(system, request.text, request.answer_schema)
    )
    return PlainCompletion(
        text=reply.text,
        model=settings.model.label,
        usage=PlainUsage.model_validate(reply.usage, from_attributes=True),
    )

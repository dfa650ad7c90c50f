"""Has a model answer one question in a given form."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from pydantic import BaseModel

from perdure.llm.errors import RefusedError
from perdure.llm.types import Reply, Request

Form = TypeVar("Form", bound=BaseModel)


async def filled_in(ask: Callable[[Request], Awaitable[Reply]], system: str, question: str, form: type[Form]) -> Form:
    """Raises ValidationError if the model does not keep to the form."""
    try:
        text = (await ask(Request.single(system, question, form.model_json_schema()))).text
    except RefusedError:  # some servers take no schema
        text = (await ask(Request.single(system, question))).text
    return form.model_validate_json(text[text.find("{") : text.rfind("}") + 1])

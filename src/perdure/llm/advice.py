"""What the user can do about a model's error."""

import re

from perdure.core.providers import CUSTOM_KEY, PROVIDERS, ZAI_CODING_PLAN_URL
from perdure.core.settings.model import SHORT_BELOW_TOKENS, ModelChoice
from perdure.llm.errors import KeyRefusedError, ModelError, OutOfCreditError, RefusedError, UnreachableError

_NO_TOOLS = re.compile(
    r"(not support|unsupported|no endpoints found|unrecognized).{0,60}tool"
    r"|tool.{0,60}(not supported|requires|unsupported)",
    re.I,
)
_NO_SUCH_MODEL = re.compile(
    r"model.{0,200}(not found|not exist|not a valid|retired)"
    r"|(invalid|unknown|no such|not a valid) model|^HTTP 404: model",
    re.I,
)


def advice_for(model: ModelChoice, error: ModelError) -> str:
    """One sentence, or nothing if the error says it all."""
    if isinstance(error, KeyRefusedError):
        variable = model.key_env or next(iter(PROVIDERS[model.provider].keys), CUSTOM_KEY)
        if model.provider == "ollama" and not model.key_env:
            return "Name the variable that holds its key in model.key_env."
        return f"Set {variable} to a valid key."
    if isinstance(error, OutOfCreditError):
        if model.provider == "zai" and "/coding/" not in model.base_url:
            return f'For a Coding Plan key, set model.base_url = "{ZAI_CODING_PLAN_URL}". Otherwise add credit.'
        return "Add credit to the account."
    if isinstance(error, UnreachableError):
        if model.provider == "ollama":
            return "Start it with `ollama serve`."
        return "Check the address and the network."
    if isinstance(error, RefusedError):
        return _for_refusal(model, error)
    return ""


def window_advice(model: ModelChoice) -> str:
    """How to widen Ollama's default window, which is a small part of what its models can take."""
    if model.provider != "ollama" or model.context_window >= SHORT_BELOW_TOKENS:
        return ""
    if "context_window" not in model.looked_up:
        return ""
    return (
        f"Ollama gives {model.name} a context of {model.context_window:,} tokens, which is short for an agent. "
        "For more, start it with OLLAMA_CONTEXT_LENGTH=64000."
    )


def _for_refusal(model: ModelChoice, error: RefusedError) -> str:
    said = str(error)
    if "/responses" in said and model.protocol == "chat":
        return 'Set model.api = "responses".'
    if _NO_TOOLS.search(said):
        return "Perdure needs tools: choose a model that can call them, or switch them on in the server."
    if _NO_SUCH_MODEL.search(said):
        if model.provider == "ollama":
            return f"Run `ollama pull {model.name}`, or choose one from `ollama list`."
        return f"Choose another with `perdure model {model.provider}/NAME`."
    if error.status in (404, 405, 501):
        advice = f"Check the address {model.base_url}, the name {model.name!r} and model.api."
        if model.protocol in ("chat", "responses"):
            advice += " The address usually ends in /v1."
        return advice
    return ""

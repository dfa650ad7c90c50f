"""OpenAI's Responses. Nothing is stored at the provider: its reasoning comes encrypted, and is handed back."""

from functools import lru_cache
from typing import cast

from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles import merge_profile
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from perdure.core.settings.model import ModelChoice
from perdure.llm.connections import Endpoint
from perdure.llm.protocols.chat import openai_client
from perdure.llm.protocols.direct import Direct
from perdure.llm.types import Model, Request

# The library takes a model that it does not know for one that cannot reason, and would lose its reasoning.
_REASONS = OpenAIModelProfile(supports_thinking=True, openai_supports_encrypted_reasoning_content=True)
_KNOWN_FAMILIES = ("gpt-3", "gpt-4", "gpt-5", "gpt-6", "chatgpt", "ft:")


class Responses(Direct):
    def settings(self, request: Request) -> OpenAIResponsesModelSettings:
        settings = cast(OpenAIResponsesModelSettings, super().settings(request))
        settings["openai_store"] = False
        if request.cache_key:
            settings["openai_prompt_cache_key"] = request.cache_key
        return settings


def connect(model: ModelChoice, endpoint: Endpoint) -> Model:
    return Responses(model, endpoint, _inner(model.name, endpoint))


@lru_cache(maxsize=64)
def _inner(name: str, endpoint: Endpoint) -> OpenAIResponsesModel:
    provider = OpenAIProvider(openai_client=openai_client(endpoint))
    assumed = None if name.startswith(_KNOWN_FAMILIES) else _REASONS
    profile = merge_profile(provider.model_profile(name), assumed)
    return OpenAIResponsesModel(name, provider=provider, profile=profile)

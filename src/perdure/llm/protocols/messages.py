"""Anthropic's Messages."""

from functools import lru_cache
from typing import cast

from anthropic import AsyncAnthropic
from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
from pydantic_ai.profiles import merge_profile
from pydantic_ai.profiles.anthropic import AnthropicModelProfile
from pydantic_ai.providers.anthropic import AnthropicProvider

from perdure.core.settings.model import ModelChoice
from perdure.llm import caching
from perdure.llm.connections import Endpoint
from perdure.llm.listing import older_key_header, root_of
from perdure.llm.protocols.direct import Direct
from perdure.llm.types import Model, Request

# Left to itself, the library meets stale thinking with a second request, at every step. Perdure drops it once.
_NO_OWN_RETRY = AnthropicModelProfile(anthropic_binds_thinking_blocks=False)


class Messages(Direct):
    def settings(self, request: Request) -> AnthropicModelSettings:
        settings = cast(AnthropicModelSettings, super().settings(request))
        if caching.takes_marks(self.model, request):
            settings["anthropic_cache_instructions"] = True
        return settings


def connect(model: ModelChoice, endpoint: Endpoint) -> Model:
    return Messages(model, endpoint, _inner(model.name, endpoint))


@lru_cache(maxsize=64)
def _inner(name: str, endpoint: Endpoint) -> AnthropicModel:
    client = AsyncAnthropic(
        base_url=root_of(endpoint.base_url),
        api_key=endpoint.key,
        default_headers=older_key_header(endpoint),
        max_retries=0,
        http_client=endpoint.http,
        timeout=endpoint.http.timeout,
    )
    provider = AnthropicProvider(anthropic_client=client)
    return AnthropicModel(name, provider=provider, profile=merge_profile(provider.model_profile(name), _NO_OWN_RETRY))

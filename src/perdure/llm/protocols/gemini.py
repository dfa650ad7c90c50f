"""Google's Gemini API."""

import json
from functools import lru_cache

from google.genai import Client
from google.genai.types import HttpOptions, HttpRetryOptions
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.profiles import ModelProfile, merge_profile
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.settings import ModelSettings

from perdure.core.settings.model import ModelChoice
from perdure.llm.connections import Endpoint
from perdure.llm.listing import root_of
from perdure.llm.protocols.direct import Direct
from perdure.llm.types import Model, Request

# The library would drop the reasoning effort for a name that it does not know.
_REASONS = ModelProfile(supports_thinking=True)


class Gemini(Direct):
    def settings(self, request: Request) -> ModelSettings:
        settings = super().settings(request)
        settings.pop("extra_body", None)  # this SDK takes it with the client
        return settings


def connect(model: ModelChoice, endpoint: Endpoint) -> Model:
    return Gemini(model, endpoint, _inner(model.name, endpoint, json.dumps(model.extra_body)))


@lru_cache(maxsize=64)
def _inner(name: str, endpoint: Endpoint, extra_body: str) -> GoogleModel:
    options = HttpOptions(
        base_url=root_of(endpoint.base_url),
        api_version="v1beta",
        httpx_async_client=endpoint.http,
        client_args={"trust_env": False},  # of the blocking client, which is made and never used
        retry_options=HttpRetryOptions(attempts=1),
        extra_body=json.loads(extra_body) or None,
    )
    provider = GoogleProvider(client=Client(vertexai=False, api_key=endpoint.key, http_options=options))
    assumed = None if name.startswith("gem") else _REASONS
    profile = merge_profile(provider.model_profile(name), assumed)
    return GoogleModel(name, provider=provider, profile=profile)

"""Vectors from an OpenAI-compatible /embeddings endpoint."""

import asyncio

import httpx2
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from perdure.core.errors import UnavailableError
from perdure.core.network import client_options
from perdure.core.settings.embeddings import EmbeddingSettings
from perdure.core.text import one_line
from perdure.runtime.process import Runtime

_MOST_DIMENSIONS = 8192
_SECONDS = 10  # a turn waits this long at most
_SECONDS_A_TEXT = 1


class _Embedding(BaseModel):
    index: int = 0
    embedding: list[FiniteFloat] = Field(min_length=1, max_length=_MOST_DIMENSIONS)


class _Reply(BaseModel):
    data: list[_Embedding]


class Endpoint:
    def __init__(self, runtime: Runtime) -> None:
        self._secrets = runtime.secrets
        self._clients: dict[str, httpx2.AsyncClient] = {}

    async def encode(self, settings: EmbeddingSettings, texts: list[str]) -> list[list[float]]:
        url = f"{settings.base_url.rstrip('/').removesuffix('/embeddings')}/embeddings"
        response = await self._post(url, settings, texts)
        if not response.is_success:
            said = one_line(self._secrets.redact(response.text), 200)
            raise UnavailableError(f"{url} answered {response.status_code}: {said}")
        try:
            reply = _Reply.model_validate_json(response.content)
        except ValidationError as error:
            raise UnavailableError(f"{url} did not answer with embeddings.") from error
        if len(reply.data) != len(texts) or len({len(each.embedding) for each in reply.data}) != 1:
            raise UnavailableError(f"{url} did not answer with one vector for each text.")
        return [each.embedding for each in sorted(reply.data, key=lambda each: each.index)]

    async def _post(self, url: str, settings: EmbeddingSettings, texts: list[str]) -> httpx2.Response:
        headers = {}
        if key := self._secrets.get(settings.key_env):
            headers["Authorization"] = f"Bearer {key}"
        try:
            if url not in self._clients:
                self._clients[url] = httpx2.AsyncClient(timeout=None, **client_options(url))
            async with asyncio.timeout(_SECONDS + _SECONDS_A_TEXT * (len(texts) - 1)):
                body = {"model": settings.model, "input": texts, "encoding_format": "float"}
                return await self._clients[url].post(url, json=body, headers=headers)
        except TimeoutError as error:
            raise UnavailableError(f"{url} did not answer in time.") from error
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise UnavailableError(f"Could not reach {url}: {type(error).__name__}.") from error

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

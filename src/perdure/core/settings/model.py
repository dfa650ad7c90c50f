"""[model] and [local]: which model answers."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from perdure.core import catalogue
from perdure.core.errors import NoModelError, SettingsError
from perdure.core.network import is_loopback
from perdure.core.providers import CUSTOM_KEY, KIMI_CODE, KIMI_CODE_PREFIX, MAKERS, PROVIDERS, ROUTERS, Api
from perdure.core.secrets import Secrets
from perdure.core.settings.section import Section, suggest
from perdure.core.usage import Usage

SHORT_BELOW_TOKENS = 16_000
_LOWEST_RATE = 0.001
NO_MODEL = (
    "No model is set up. Run `perdure model local` for a small one that needs no key, "
    "or set a key such as ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY. `perdure model` lists the choices."
)
# A home whose `extra_body` has one of these was written for chat completions. Responses would refuse it.
_CHAT_FIELDS = {
    *("frequency_penalty", "logit_bias", "logprobs", "max_completion_tokens", "max_tokens", "presence_penalty"),
    *("reasoning_effort", "response_format", "seed", "stop", "verbosity", "web_search_options"),
}

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Rate = Annotated[float, Field(ge=0, le=1_000_000, allow_inf_nan=False, strict=True)]


class Price(Section):
    """Dollars for a million tokens. Cached tokens cost as much as others, unless they have a rate of their own."""

    input: Rate = Field(description="Dollars for a million tokens of the prompt.")
    output: Rate = Field(description="Dollars for a million tokens of the reply.")
    cache_read: Rate | None = Field(None, description="For tokens read from the cache; by default as input.")
    cache_write: Rate | None = Field(None, description="For tokens written to the cache; by default as input.")

    @field_validator("input", "output")
    @classmethod
    def _not_for_one_token(cls, rate: float) -> float:
        if 0 < rate < _LOWEST_RATE:
            raise ValueError("this looks like the price of one token; give dollars for a million tokens")
        return rate

    def cost(self, usage: Usage) -> float:
        read_rate = self.input if self.cache_read is None else self.cache_read
        write_rate = self.input if self.cache_write is None else self.cache_write
        uncached = usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens
        cached = usage.cached_tokens * read_rate + usage.cache_write_tokens * write_rate
        return (uncached * self.input + cached + usage.completion_tokens * self.output) / 1_000_000


class ModelChoice(Section):
    provider: str = Field("", description="One that `perdure model` lists. By default the first whose key is found.")
    name: str = Field("", description="By default the provider's own default.")
    api: Api | None = Field(None, description="The wire protocol, if not the provider's usual one.")
    base_url: str = Field(
        "",
        pattern=r"^(https?://[^\s@]+)?$",
        description="As that protocol's SDK takes it: with /v1 for chat and responses.",
    )
    key_env: str = Field(
        "", pattern=r"^\w*$", description="The variable with the key, if not the provider's usual one."
    )
    ca_file: str = Field("", description="A PEM file with the authority that signed the server's certificate.")
    context_window: int = Field(
        0, ge=0, description="Tokens. By default the server's figure, or the catalogue's. It cannot widen the server's."
    )
    price: Price | None = Field(None, description="For a model that neither its server nor the catalogue prices.")
    small: bool | None = Field(None, description="The aids for a weak model. Only the built-in one has them unasked.")
    reasoning_effort: Effort | None = Field(None, description="By default the model's own.")
    cache_marks: bool | None = Field(None, description="By default on for Messages, and for Claude through a router.")
    max_output_tokens: int = Field(0, ge=0, description="By default the server's, and 1,024 for the built-in model.")
    temperature: float | None = Field(
        None, ge=0, le=2, description="By default the server's, and 0 for the built-in model."
    )
    return_reasoning: bool = Field(
        True, description="Hand reasoning and unknown fields back to the model that sent them."
    )
    requests_per_minute: int = Field(
        0, ge=0, description="Shared by a worker's turns, and chat goes first; 0 for no limit."
    )
    timeout: float = Field(600, gt=0, description="Seconds without output after which a call is retried.")
    extra_body: dict[str, Any] = Field(default_factory=dict, description="Further fields for each request.")
    looked_up: tuple[Literal["name", "context_window", "price"], ...] = Field(
        (),
        exclude_if=lambda keys: not keys,
        description="Set by Perdure in a turn's copy: the keys that it filled in, and the user did not.",
    )

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        """Wherever a model's table stands, "PROVIDER/NAME" or "NAME" may stand in its place."""
        if not isinstance(given, str):
            return given
        provider, _, name = given.partition("/")
        return {"provider": provider, "name": name} if provider in PROVIDERS else {"name": given}

    @field_validator("provider")
    @classmethod
    def _known_provider(cls, name: str) -> str:
        name = name.strip().lower()
        if name and name not in PROVIDERS:
            raise ValueError(f"unknown provider {name!r}; {suggest(name, list(PROVIDERS))}")
        return name

    @property
    def label(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def protocol(self) -> Api:
        if self.api:
            return self.api
        if self.provider == "openai" and _CHAT_FIELDS & self.extra_body.keys():
            return "chat"
        return PROVIDERS[self.provider or "custom"].api

    @property
    def is_small(self) -> bool:
        """Whether it gets the aids for a weak model: a short prompt, three tools, and examples to copy."""
        if self.small is not None:
            return self.small
        return self.provider == "local" and self.name in PROVIDERS["local"].models

    @property
    def is_short(self) -> bool:
        """Whether it is shown less of memory and skills."""
        return self.is_small or self.context_window < SHORT_BELOW_TOKENS

    @property
    def is_routed(self) -> bool:
        return self.provider in ROUTERS or self.base_url.startswith(PROVIDERS["openrouter"].base_url)

    def switched(self, choice: str, secrets: Secrets, provider_meant: bool = False) -> Self:
        """Apply PROVIDER, PROVIDER/NAME or NAME. One provider's address and key never carry over to another.

        `provider_meant` is True if the choice is known to begin with a provider, and not with a router's prefix.
        """
        current = self.provider_given(secrets)
        provider, _, name = choice.partition("/")
        if provider not in PROVIDERS or (not provider_meant and _names_a_routed_model(current, choice, secrets)):
            return self.renamed(choice)
        if provider == current:
            return self.renamed(name or self.name).model_copy(update={"provider": provider})
        if not current and not self.name and not self.key_env:  # what is set was meant for the model to come
            return self.model_copy(update={"provider": provider, "name": name})
        return self.model_copy(update=dict(ModelChoice(provider=provider, name=name)))

    def renamed(self, name: str) -> Self:
        """Another model of the same server. What was looked up or priced for this one does not hold for it."""
        if name == self.name:
            return self
        blank = ModelChoice()
        forgotten = {key: getattr(blank, key) for key in self.looked_up}
        is_named = self.name and "name" not in self.looked_up
        if is_named and self.price and (self.price.input or self.price.output):  # a free server stays free
            forgotten["price"] = None
        return self.model_copy(update=forgotten | {"name": name, "looked_up": ()})

    def at_address(self, base_url: str | None) -> Self:
        """On another server, which has a protocol, a certificate and prices of its own."""
        if not base_url or not self.base_url or urlsplit(base_url).netloc == urlsplit(self.base_url).netloc:
            return self
        return self.model_copy(update={"api": None, "ca_file": "", "price": None})

    def as_choice(self) -> "ModelChoice":
        """The model alone, without what a subclass adds."""
        return ModelChoice(**{name: getattr(self, name) for name in ModelChoice.model_fields})

    def resolved(self, secrets: Secrets, custom_key: bool = True) -> Self:
        """Fill in the provider's presets, the catalogue's window, and the name of the variable that holds the key.

        `custom_key` is False if PERDURE_API_KEY belongs to another server.
        """
        provider = self.provider_given(secrets)
        if not provider:
            raise NoModelError(NO_MODEL)
        preset = PROVIDERS[provider]
        if provider == "custom" and not self.base_url:
            raise SettingsError("The custom provider needs an address. Run: perdure model custom/NAME --base-url URL")
        if not (self.name or preset.model):
            raise SettingsError(f"The {provider} provider needs a model name. Run: perdure model {provider}/NAME")
        key_env = self._key_variable(provider, secrets, custom_key)
        api = self.api
        if provider == "moonshot" and not self.base_url and (secrets.get(key_env) or "").startswith(KIMI_CODE_PREFIX):
            preset = KIMI_CODE
            api = KIMI_CODE.api
        name = self.name or preset.model
        base_url = self.base_url or preset.base_url
        filled = {"provider": provider, "name": name, "base_url": base_url, "key_env": key_env, "api": api}
        looked_up = {*self.looked_up} if self.name else {*self.looked_up, "name"}
        window = self.context_window
        if not window:
            entry = catalogue.find(provider, base_url, name)
            window = (entry and entry.context_window) or PROVIDERS[provider].context_window
            looked_up.add("context_window")
        return self.model_copy(update=filled | {"context_window": window, "looked_up": tuple(sorted(looked_up))})

    def provider_given(self, secrets: Secrets) -> str:
        """The one that is named, or else the first whose key is there. Empty if there is none."""
        if self.provider or self.base_url:
            return self.provider or "custom"
        return next((name for name, preset in PROVIDERS.items() if any(map(secrets.keys, preset.keys))), "")

    def _key_variable(self, provider: str, secrets: Secrets, custom_key: bool) -> str:
        """Empty for a server that needs no key. A key never goes to any provider but its own."""
        is_remote_ollama = provider == "ollama" and self.base_url and not is_loopback(self.base_url)
        if (provider == "custom" or is_remote_ollama) and not self.key_env:
            return CUSTOM_KEY if custom_key and secrets.keys(CUSTOM_KEY) else ""
        preset = PROVIDERS[provider]
        names = (self.key_env,) if self.key_env else preset.keys
        if found := next(filter(secrets.keys, names), ""):
            return found
        stray = bool(not self.key_env and custom_key and secrets.keys(CUSTOM_KEY))
        if not names or (self.base_url and not self.key_env and not stray):
            return ""
        message = f"No key for {provider}. Set {names[0]} in the environment or in the home's .env."
        if stray:
            message += f" {CUSTOM_KEY} goes only to the custom provider, unless model.key_env names it."
        raise SettingsError(message)


def _names_a_routed_model(current: str, choice: str, secrets: Secrets) -> bool:
    """Whether anthropic/NAME and the like mean a model of the present server, and not the maker's own service."""
    maker, _, name = choice.partition("/")
    if maker not in MAKERS or not name or current not in (*ROUTERS, "custom"):
        return False
    return not any(map(secrets.keys, PROVIDERS[maker].keys)) or catalogue.is_router_name(choice)


class ModelSettings(ModelChoice):
    fallbacks: list[ModelChoice] = Field(
        default_factory=list, max_length=10, description="Models that take over, in this order, when one stays away."
    )
    outage_seconds: float = Field(600, ge=0, description="How long each model is retried before the next is tried.")


class LocalSettings(Section):
    server: str = Field("", description="A llama-server of your own, such as a GPU or native build.")
    threads: int = Field(0, ge=0, description="0 lets llama.cpp choose.")
    arguments: list[str] = Field(
        default_factory=list, description='Further arguments for llama-server, such as `["--n-gpu-layers", "99"]`.'
    )

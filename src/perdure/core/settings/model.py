"""[model] and [local]: which model answers."""

from typing import Any, Self

from pydantic import Field, field_validator

from perdure.core.errors import NoModelError, SettingsError
from perdure.core.providers import PROVIDERS
from perdure.core.secrets import Secrets
from perdure.core.settings.section import Section, suggest

LEAN_BELOW_TOKENS = 16_000
NO_MODEL = (
    "No model is set up. Run `perdure model local` for a small one that needs no key, "
    "or set a key such as OPENROUTER_API_KEY. `perdure model` lists the choices."
)


class ModelChoice(Section):
    provider: str = ""
    name: str = ""
    base_url: str = Field("", pattern=r"^(https?://[^\s@]+)?$")
    key_env: str = Field("", pattern=r"^\w*$")
    context_window: int = Field(0, ge=0)
    max_output_tokens: int = Field(0, ge=0)
    temperature: float | None = Field(None, ge=0, le=2)
    return_reasoning: bool = True
    requests_per_minute: int = Field(0, ge=0)
    timeout: float = Field(600, gt=0, description="Seconds of silence after which a call is retried.")
    extra_body: dict[str, Any] = Field(default_factory=dict)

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
    def lean(self) -> bool:
        """A small context gets a short prompt and few tools."""
        return self.context_window < LEAN_BELOW_TOKENS

    def switched(self, choice: str) -> Self:
        """Apply PROVIDER, PROVIDER/NAME or NAME. One provider's address and key never carry over to another."""
        provider, _, name = choice.partition("/")
        if provider not in PROVIDERS:
            return self.model_copy(update={"name": choice})
        if provider == self.provider:
            return self.model_copy(update={"name": name or self.name})
        blank = ModelChoice(provider=provider, name=name)
        return self.model_copy(update=dict(blank))

    def as_choice(self) -> "ModelChoice":
        """The model alone, without what a subclass adds."""
        return ModelChoice(**{name: getattr(self, name) for name in ModelChoice.model_fields})

    def resolved(self, secrets: Secrets) -> Self:
        """Fill in the provider's presets and the name of the variable that holds its key."""
        with_key = (name for name, preset in PROVIDERS.items() if any(map(secrets.get, preset.keys)))
        provider = self.provider or ("custom" if self.base_url else next(with_key, ""))
        if not provider:
            raise NoModelError(NO_MODEL)
        preset = PROVIDERS[provider]
        if provider == "custom" and not self.base_url:
            raise SettingsError("The custom provider needs an address. Run: perdure model custom/NAME --base-url URL")
        if not (self.name or preset.model):
            raise SettingsError(f"The {provider} provider needs a model name. Run: perdure model {provider}/NAME")
        names = (self.key_env,) if self.key_env else (*preset.keys, "PERDURE_API_KEY")
        key_env = next(filter(secrets.get, names), "")
        if not key_env and (self.key_env or (preset.keys and not self.base_url)):
            raise SettingsError(f"No key for {provider}. Set {names[0]} in the environment or in the home's .env.")
        return self.model_copy(
            update={
                "provider": provider,
                "name": self.name or preset.model,
                "base_url": self.base_url or preset.base_url,
                "context_window": self.context_window or preset.context_window,
                "key_env": key_env,
            }
        )


class ModelSettings(ModelChoice):
    fallbacks: list[ModelChoice] = Field(default_factory=list, max_length=10)
    outage_seconds: float = Field(600, ge=0, description="How long each model is retried before the next is tried.")


class LocalSettings(Section):
    server: str = Field("", description="A llama-server of your own, such as a GPU or native build.")
    threads: int = Field(0, ge=0)
    arguments: list[str] = Field(default_factory=list)

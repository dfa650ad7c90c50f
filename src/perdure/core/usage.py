"""What a model call used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None  # in the provider's currency, where it reports one

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

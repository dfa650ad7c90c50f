"""What a model call used, and how a cost is shown."""

from dataclasses import dataclass

_MOST_TOKENS = 2**31 - 1  # what a row holds


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0  # with those read from the cache and written to it
    completion_tokens: int = 0  # with reasoning
    cached_tokens: int = 0
    cost: float | None = None  # in dollars; None if the price is unknown
    cache_write_tokens: int = 0

    @classmethod
    def reported(cls, prompt: int, completion: int, cached: int, written: int, cost: float | None = None) -> "Usage":
        """A server's figures, made consistent with each other."""
        prompt = _within(prompt, _MOST_TOKENS)
        cached = _within(cached, prompt)
        return cls(prompt, _within(completion, _MOST_TOKENS), cached, cost, _within(written, prompt - cached))

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


def _within(count: int, most: int) -> int:
    return min(max(count, 0), most)


def dollars(amount: float) -> str:
    if amount == 0 or amount >= 1 or (amount >= 0.01 and abs(amount - round(amount, 2)) < 5e-5):
        return f"${amount:,.2f}"
    return f"${amount:.4f}" if amount >= 0.0001 else "under $0.0001"


def shown_cost(cost: float | None, unpriced_calls: int = 0) -> str:
    """An unknown price is never shown as zero, nor left out of a sum in silence."""
    if cost is None:
        return "unknown"
    return f"{dollars(cost)} + unknown" if unpriced_calls else dollars(cost)


def shown_budget(period: str, limit: float, spent: float) -> str:
    return f"{'Today' if period == 'day' else 'This month'}: {dollars(spent)} of a budget of {dollars(limit)}"

"""What a task's requests cost as input, at the cache prices that Anthropic gives most of its models."""

from collections.abc import Iterable
from dataclasses import dataclass

from tests.support.hosted.cache import MarkedCache
from tests.support.hosted.chat import blocks_of
from tests.support.hosted.exchange import tokens_in
from tests.support.model import Request

# As multiples of the price of plain input.
_WRITE = 1.25
_READ = 0.1


@dataclass(frozen=True)
class Billed:
    tokens: int
    read: int
    written: int

    @property
    def as_plain_tokens(self) -> float:
        return self.tokens - self.read - self.written + _READ * self.read + _WRITE * self.written


def by_its_marks(requests: Iterable[Request]) -> float:
    """The cache holds only what the requests' own marks and bytes earn, starting cold."""
    cache = MarkedCache()
    total = 0.0
    for request in requests:
        blocks = blocks_of(request)
        total += Billed(sum(map(tokens_in, blocks)), *cache.use(request["model"], blocks)).as_plain_tokens
    return total


def with_a_perfect_cache(requests: Iterable[Request]) -> float:
    """Each request reads all of the one before it from the cache, whatever its marks and bytes, starting cold."""
    total = 0.0
    before = 0
    for request in requests:
        tokens = sum(map(tokens_in, blocks_of(request)))
        read = min(before, tokens)
        total += Billed(tokens, read, tokens - read).as_plain_tokens
        before = tokens
    return total

"""Claude's prompt cache.

Source: platform.claude.com/docs/en/build-with-claude/prompt-caching. Only a marked prefix is written. From each mark,
the 20 blocks up to it are searched for one that was. A request may have four marks.
"""

import hashlib
import json

from tests.support.hosted.exchange import Refusal, tokens_in, unmarked

LOOKBACK = 20


def marks_in(block):
    if isinstance(block, dict):
        return ("cache_control" in block) + sum(map(marks_in, block.values()))
    return sum(map(marks_in, block)) if isinstance(block, list) else 0


class MarkedCache:
    def __init__(self):
        self._written = set()

    def use(self, model, blocks):
        """The tokens that are read from the cache, and those that are written to it."""
        if (count := marks_in(blocks)) > 4:
            raise Refusal(f"A maximum of 4 blocks with cache_control may be provided. Found {count}.")
        digest, size, prefixes = hashlib.sha256(model.encode()), 0, []
        for block in blocks:
            digest.update(json.dumps(unmarked(block)).encode())
            size += tokens_in(block)
            prefixes.append((digest.hexdigest(), size))
        marks = [at for at, block in enumerate(blocks) if marks_in(block)]
        searched = (each for at in marks for each in prefixes[max(0, at + 1 - LOOKBACK) : at + 1])
        read = max((size for prefix, size in searched if prefix in self._written), default=0)
        self._written.update(prefixes[at][0] for at in marks)
        return read, max((prefixes[at][1] for at in marks), default=0) - read

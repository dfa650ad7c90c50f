"""What may be said of a failed turn where no message text may go: in Temporal's histories, and in traces."""

import re

from perdure.core.text import one_line

# What follows these quotes an answer, an output or a script's values.
_BEFORE_A_QUOTE = re.compile(r"Line \d+: \w+(?=: )|The answer does not meet its schema|.*nearer to its goal\.")


def cause_in(error: str) -> str:
    if start := _BEFORE_A_QUOTE.match(error):
        return start[0]
    return one_line(error.strip().partition("\n")[0], 400) or "The turn failed."

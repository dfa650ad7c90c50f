"""A prompt's arguments, as a user types them."""

from collections.abc import Iterable

from perdure.core.errors import UsageError
from perdure.core.text import one_line


def prompt_arguments(words: Iterable[str]) -> dict[str, str]:
    arguments = {}
    for word in words:
        name, found, value = word.partition("=")
        if not (name and found):
            raise UsageError(
                f'Did not expect {one_line(word)!r}. Write each argument as NAME=VALUE or NAME="TWO WORDS".'
            )
        arguments[name] = value
    return arguments

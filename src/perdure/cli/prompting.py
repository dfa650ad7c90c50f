"""Asking the user at the terminal. Prompts go to standard error."""

import sys
from getpass import getpass

from perdure.cli.output import tell
from perdure.core.errors import UsageError

_INPUT_ENDED = "The input ended, so nothing was changed."


def confirm(question: str) -> bool:
    """Anything but a yes is a no, as is Ctrl-D."""
    return _read_line(f"{question} [y/N] ").strip().lower() in ("y", "yes")


def ask(label: str) -> str:
    line = _read_line(f"{label}: ")
    if not line:
        raise UsageError(_INPUT_ENDED)
    return line.strip()


def ask_secret(label: str) -> str:
    """What is typed is not shown."""
    try:
        return getpass(f"{label}: ").strip()
    except EOFError:
        tell("")
        raise UsageError(_INPUT_ENDED) from None


def _read_line(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not line:
        tell("")  # Ctrl-D leaves the cursor after the prompt
    return line

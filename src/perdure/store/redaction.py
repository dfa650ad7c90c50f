"""The store is the boundary for text from users, sandboxes and other services: keys are blanked out as it is written.

Prompts, events and answers are made from rows, so no feature has to remember this. A statement that does not go through
`Query.insert`, `add` or `update` calls `Query.redact` itself.
"""

from collections.abc import Callable, Mapping
from typing import Any

from perdure.core.secrets import redact_within

# A tool's result is redacted by `tools.invoke`. What a model wrote is kept as it is, since it never saw a key.
COLUMNS = {
    "turns": {"text", "error", "context"},
    "sessions": {"system_prompt", "digest"},
    "messages": {"note"},
    "jobs": {"prompt", "command", "when_changed"},
    "rewards": {"output"},
    "sandboxes": {"survey"},
    "gateway_outbox": {"text", "error"},
}


def redacted_columns(table: str, values: Mapping[str, Any], redact: Callable[[str], str]) -> dict[str, Any]:
    columns = COLUMNS.get(table, set())
    return {name: redact_within(value, redact) if name in columns else value for name, value in values.items()}

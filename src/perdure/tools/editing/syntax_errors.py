"""Tells the model of a syntax error that its edit has just made."""

from perdure.core.text import one_line
from perdure.runtime.process import Runtime
from perdure.tools.isolation.parsing import parse, parse_text
from perdure.tools.parsers import syntax
from perdure.tools.tool import ToolError

# The time that YAML takes grows with the square of its nesting.
_SMALL_YAML_BYTES = 10_000


async def warning(runtime: Runtime, path: str, before: bytes | None, after: bytes) -> str:
    size = max(len(before or b""), len(after))
    if not syntax.is_checked(path) or size > syntax.MOST_BYTES:
        return ""
    try:
        if path.lower().endswith(syntax.YAML) and size > _SMALL_YAML_BYTES:
            problem = await parse(runtime, path, syntax.introduced, path, before, after)
        else:
            problem = await parse_text(runtime, path, syntax.introduced, path, before, after)
    except ToolError:  # the edit is made, so a check that fails must not fail the call
        return ""
    if not problem:
        return ""
    message = one_line(runtime.secrets.redact(problem.message), 200)
    return f"{path} was saved, but now has a syntax error at line {problem.line}: {message}."

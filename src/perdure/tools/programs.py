"""Runs short programs in a session's sandbox, for tools that only read or that keep their own ledger."""

from importlib.resources import files

from perdure.backends.sandbox import Completed
from perdure.tools.context import ToolContext
from perdure.tools.tool import ToolError

# Shell code that sets $python.
FIND_PYTHON = """python=$(command -v python3 || command -v python) || {
    echo "This needs Python, and the sandbox has none." >&2; exit 127; }
"""


def guest(name: str) -> str:
    """The source of a program in tools/builtin/guest."""
    return files("perdure.tools.builtin.guest").joinpath(f"_{name}.py").read_text(encoding="utf-8")


async def attempt(ctx: ToolContext, script: str, *arguments: str, stdin: bytes = b"") -> Completed:
    """Run shell code of Perdure's own in the shell's directory, with the variables that a new shell gets."""
    found = await ctx.files()
    variables = [f"{name}={value}" for name, value in found.runner.sandbox.environment(ctx.turn.environment).items()]
    return await found.sh('exec env "$@"', *variables, "sh", "-c", script, "sh", *arguments, stdin=stdin)


async def output(ctx: ToolContext, script: str, *arguments: str, stdin: bytes = b"") -> str:
    """What such code prints. If it fails, the call does."""
    done = await attempt(ctx, script, *arguments, stdin=stdin)
    if done.code:
        complaint = (done.stderr or done.stdout).decode(errors="replace").strip()[-2000:]
        raise ToolError(complaint or f"It failed with exit code {done.code}.")
    return done.stdout.decode(errors="replace")

"""The `perdure` command. Each subcommand's module loads only when it is used."""

import atexit
import gc
import io
import json
import os
import sys

from cyclopts import App, CycloptsError, UnusedCliTokensError

from perdure import __version__
from perdure.cli import new_home
from perdure.core.errors import DiskFullError, PerdureError, UsageError, is_disk_full
from perdure.core.text import printable

_OBJECTS_A_COLLECTION = 50_000

# name: (module in perdure.cli and its attribute, group in the help, one line of help)
COMMANDS = {
    "chat": ("chat:chat", "Work", "Chat in the terminal. `perdure` alone does so, and `perdure -c` continues."),
    "run": ("turns:run", "Work", "Send a message and show the answer."),
    "wait": ("turns:wait", "Work", "Show how a turn stands, and wait for its end."),
    "ps": ("ps:ps", "Work", "List what runs or waits."),
    "stop": ("turns:stop", "Work", "Stop a turn, a background command or a workflow."),
    "approvals": ("approvals:approvals", "Work", "List what waits for you."),
    "approve": ("approvals:approve", "Work", "Let a risky action go ahead."),
    "deny": ("approvals:deny", "Work", "Refuse a risky action."),
    "answer": ("approvals:answer", "Work", "Answer the agent's question."),
    "rules": ("rules:app", "Work", "List and remove what you have allowed for good."),
    "diff": ("checkpoints:diff", "Work", "Show what a session has changed."),
    "rewind": ("checkpoints:rewind", "Work", "Take a session's files and conversation back."),
    "sessions": ("sessions:app", "Work", "List, read, import and export sessions."),
    "attach": ("attach:attach", "Work", "Follow a running turn."),
    "agents": ("agents:agents", "Work", "Show the tree of sub-agents."),
    "workflow": ("workflow:app", "Work", "Run scripts that fan out, wait and last for weeks."),
    "cron": ("cron:app", "Work", "Schedule jobs."),
    "usage": ("usage:usage", "Work", "Show tokens and cost."),
    "search": ("search:search", "Learning", "Search past sessions."),
    "memory": ("memory:app", "Learning", "See and change what Perdure remembers."),
    "skills": ("skills:app", "Learning", "See, install and change skills."),
    "learned": ("learned:app", "Learning", "Show what was learned, why, and how to undo it."),
    "curator": ("curator:app", "Learning", "Tidy skills and facts."),
    "eval": ("evaluation:app", "Research", "Measure whether learning helps your model."),
    "batch": ("batch:app", "Research", "Put a file of prompts through the agent."),
    "trajectories": ("batch:trajectories", "Research", "Export sessions and batches for training."),
    "atropos": ("batch:atropos", "Research", "Be an Atropos environment."),
    "dashboard": ("dashboard:dashboard", "Ways in", "Open the web dashboard."),
    "serve": ("serve:serve", "Ways in", "Offer the HTTP API."),
    "acp": ("acp:acp", "Ways in", "Be an agent for an editor."),
    "gateway": ("gateway:app", "Ways in", "Connect chat platforms."),
    "pairing": ("pairing:app", "Ways in", "Let people in from chat platforms."),
    "setup": ("setup:setup", "Set-up", "Choose a model and test its key."),
    "config": ("config:app", "Set-up", "Read and change settings."),
    "tools": ("tools:app", "Set-up", "List tools, and switch them on and off."),
    "mcp": ("mcp:app", "Set-up", "Use MCP servers, or be one."),
    "backends": ("backends:app", "Set-up", "List and test the places where commands run."),
    "sandboxes": ("sandboxes:app", "Set-up", "List, stop and remove sandboxes, and copy files."),
    "migrate": ("migrate:app", "Set-up", "Move in from Hermes Agent or OpenClaw."),
    "doctor": ("doctor:doctor", "Set-up", "Find problems, and name their fixes."),
    "completion": ("completion:completion", "Set-up", "Print a shell completion script."),
    "backup": ("backup:backup", "Stack", "Save the whole home to one file."),
    "restore": ("backup:restore", "Stack", "Bring a home back from a backup."),
    "worker": ("worker:worker", "Stack", "Run a worker against shared Postgres and Temporal."),
    "service": ("service:app", "Stack", "Bring the stack back after a reboot."),
    "model": ("model:model", "Set-up", "List the providers, or switch model."),
    "up": ("stack:up", "Stack", "Start Postgres, Temporal and a worker."),
    "down": ("stack:down", "Stack", "Stop them. Unfinished turns resume at the next start."),
    "status": ("stack:status", "Stack", "Show what is running."),
    "logs": ("stack:logs", "Stack", "Show a service's log."),
    "ui": ("stack:ui", "Stack", "Open the Temporal UI, at a turn or session if one is named."),
}


def build_app() -> App:
    app = App(name="perdure", version=__version__, help="A personal agent that does not lose its work.")
    for name, (target, group, summary) in COMMANDS.items():
        app.command(f"perdure.cli.{target}", name=name, group=group, help=summary)
    return app


def main() -> None:
    # Imports make many objects and little garbage, and a command's last collection would free what exiting frees.
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as on standard error, for a locale that lacks a character
    arguments = sys.argv[1:]
    if arguments[:1] == ["--json"] and len(arguments) > 1:
        arguments = [*arguments[1:], "--json"]
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments = ["chat", *arguments]
    new_home.mark(arguments)
    try:
        code = build_app()(arguments, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except UnusedCliTokensError as error:
        spare = " ".join(error.unused_tokens or ())
        code = _report(UsageError(f"Did not expect {spare!r}. Put a text of several words in quotes."), arguments)
    except CycloptsError as error:
        code = _report(UsageError(f"{error} See `perdure --help`."), arguments)
    except PerdureError as error:
        code = _report(error, arguments)
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except OSError as error:
        code = _report(_explained(error), arguments)
    sys.exit(code if isinstance(code, int) else 0)


def _explained(error: OSError) -> PerdureError:
    if is_disk_full(error):
        return DiskFullError.at(error.filename or "the output")
    return PerdureError(f"{error.filename or 'Error'}: {error.strerror or error}")


def _report(error: PerdureError, arguments: list[str]) -> int:
    if "--json" in arguments:
        print(json.dumps({"error": {"code": error.code, "message": str(error)}}))
    if "--quiet" not in arguments or "--json" not in arguments:
        print(f"perdure: {printable(str(error))}", file=sys.stderr)
    return error.exit_code

"""mcp."""

import base64
import os
import re
import shlex
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter
from pydantic import ValidationError

from perdure.cli import mcp_json, mcp_login, new_home
from perdure.cli.output import (
    Flag,
    Json,
    Repeated,
    interactive,
    print_json,
    print_list,
    print_result,
    print_table,
    tell,
)
from perdure.client import SyncClient
from perdure.core import settings as config
from perdure.core.errors import ConflictError, NotFoundError, SettingsError, UsageError
from perdure.core.home import Home
from perdure.core.mcp.keys import KeyMover
from perdure.core.mcp.prompt_arguments import prompt_arguments
from perdure.core.secrets import Secrets, save_key
from perdure.core.settings.mcp import Approve, McpServer, Transport
from perdure.core.text import decode, one_line, read_text

Table = dict[str, Any]
_JSON_SUFFIXES = (".json", ".jsonc", ".json5")

app = App(name="mcp")


@app.command
def add(
    name: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *target: Annotated[str, Parameter(allow_leading_hyphen=True)],
    env: Repeated = None,
    header: Repeated = None,
    transport: Transport | None = None,
    include: Repeated = None,
    exclude: Repeated = None,
    approve: Approve = "unless-safe",
    timeout: float | None = None,
    cwd: Path | None = None,
    replace: Flag = False,
    json: Json = False,
) -> None:
    """Add servers: `mcp add NAME URL`, `mcp add NAME -- COMMAND ARGUMENT...` or `mcp add [NAME] JSON`.

    JSON is the text from a server's README, a file such as .mcp.json, or - for standard input. Secrets go to .env.

    Parameters
    ----------
    target
        A URL, a command with its arguments, or JSON.
    env
        NAME=VALUE for the command.
    header
        "Name: value" for the URL.
    transport
        For a URL. By default, streamable HTTP is tried and then SSE.
    include
        Offer only the tools that match this glob.
    exclude
        Hide the tools that match this glob.
    approve
        Which tools need approval. By default, all but those that the server marks as read-only or not destructive.
    timeout
        Seconds that a tool call may take.
    cwd
        The folder in which the command runs.
    replace
        Replace a server of the same name.
    """
    home = Home.find()
    flags: Table = {
        "transport": transport,
        "include": include,
        "exclude": exclude,
        "approve": approve,
        "timeout": timeout,
    }
    flags |= {"cwd": cwd and str(cwd.expanduser().resolve())}
    tables = {}
    keys = dict[str, str]()
    for label, table in _given(name, target).items():
        if label in config.load(home).mcp and not replace:
            raise ConflictError(f"There is a server {label!r} already. Add --replace to change it.")
        table |= {
            "env": table.get("env", {}) | _pairs(env, "="),
            "headers": table.get("headers", {}) | _pairs(header, ":"),
        }
        table |= {key: value for key, value in flags.items() if value is not None}
        table["headers"] = {key: _header(key, value) for key, value in table["headers"].items()}
        mover = KeyMover(label)
        tables[label] = mover.cleaned({key: value for key, value in table.items() if value not in ([], {})})
        keys |= mover.keys
    servers = {label: _validated(label, table) for label, table in tables.items()}
    if broken := [key for key, value in keys.items() if not value.isprintable()]:
        raise UsageError(f"The secret for {broken[0]} has a line break or an invisible character. Nothing was added.")
    for key, value in keys.items():
        save_key(home, key, value)
    config.update(home, {("mcp", label): table for label, table in tables.items()})
    views = [_view(label, server) for label, server in servers.items()]
    text = "\n".join(_added(home, label, server, keys) for label, server in servers.items())
    print_result(views[0] if len(views) == 1 else views, text, json)


def _given(name: str, target: tuple[str, ...]) -> dict[str, Table]:
    if "--" not in sys.argv and (flag := next((each for each in (name, *target) if re.match(r"--?\w", each)), None)):
        raise UsageError(f"Unknown option {flag.partition('=')[0]}. If it is the server's, put -- before the command.")
    if not target and _is_json(name):
        return _from_json(name, None)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
        raise UsageError("Give the server's name first: up to 40 letters, digits, dashes and underscores.")
    if len(target) == 1 and _is_json(target[0]):
        return _from_json(target[0], name)
    if target and target[0].startswith("{"):
        raise UsageError("The shell split the JSON. Put it in single quotes, or give - and paste it.")
    return {name: _target(target)}


def _is_json(word: str) -> bool:
    is_file = word.lower().endswith(_JSON_SUFFIXES) and "://" not in word and (" " not in word or os.path.isfile(word))
    return word in ("-", "/dev/stdin") or is_file or mcp_json.looks_like_json(word)


def _from_json(source: str, name: str | None) -> dict[str, Table]:
    project = None
    if source in ("-", "/dev/stdin"):
        if interactive():
            tell("Paste the JSON, then press Enter and Ctrl-D.")
        text = decode(sys.stdin.buffer.read(4 * mcp_json.MAX_CHARACTERS))
    elif mcp_json.looks_like_json(source):
        text = source
    else:
        path = Path(source).expanduser().absolute()
        text = read_text(path)
        project = path.parent.parent if path.parent.name in (".vscode", ".cursor") else path.parent
    found = mcp_json.servers_in(text, name, project)
    for note in found.notes:
        tell(note)
    return found.tables


def _header(name: str, value: str) -> str:
    """Text from a web page has no-break spaces."""
    value = " ".join(value.split())
    if odd := next((each for each in name + value if not " " <= each <= "~"), None):
        raise UsageError(f"The header {one_line(name)} has the character {odd!r}, which HTTP does not allow.")
    return value


def _validated(name: str, table: Table) -> McpServer:
    try:
        return McpServer(**table)
    except ValidationError as error:
        raise UsageError(f"{name}: {config.describe(error)}") from error


def _added(home: Home, name: str, server: McpServer, saved: dict[str, str]) -> str:
    lines = [f"Added {name}: {_address(server)}"]
    for variable in server.references:
        if variable in saved:
            lines.append(f"  Saved {variable} in {home.dotenv}.")
        elif Secrets(home).get(variable):
            lines.append(f"  It will be given your {variable}.")
        else:
            lines.append(f"  It needs {variable}. Set that in {home.dotenv}.")
    if not server.enabled:
        lines.append(f"  It is disabled. Turn it on with `perdure config set mcp.{name}.enabled true`.")
    return "\n".join([*lines, f"  Try it with `perdure mcp test {name}`."])


def _target(words: tuple[str, ...]) -> dict[str, Any]:
    if len(words) == 1 and re.match(r"\w+://", words[0]):
        return {"url": words[0]}
    try:
        if len(words) == 1 and not os.path.exists(words[0]):
            words = tuple(shlex.split(words[0]))
        program, *arguments = words
    except ValueError:
        raise UsageError("Give a URL, a command after --, or JSON.") from None
    if "/" in program and program[0] not in "~$":
        program = os.path.abspath(program)
    return {"command": program, "args": arguments}


def _pairs(given: list[str] | None, mark: str) -> dict[str, str]:
    pairs = {}
    for each in given or []:
        name, found, value = (part.strip() for part in each.partition(mark))
        if not (name and found):
            raise UsageError(f"Write each as NAME{mark}VALUE.")
        pairs[name] = value
    return pairs


def _address(server: McpServer) -> str:
    return server.url or shlex.join([server.command, *server.args])


def _view(name: str, server: McpServer) -> dict[str, object]:
    return {"name": name, "target": _address(server), **server.model_dump()}


@app.command(name="list")
def list_servers(*, json: Json = False) -> None:
    """List the servers in config.toml."""
    servers = config.load(Home.find()).mcp
    views = [_view(name, server) for name, server in servers.items()]
    rows = [
        {"name": name, "target": _address(server), "enabled": server.enabled, "approve": server.approve}
        for name, server in servers.items()
    ]
    print_list(views, rows, json, "No servers yet. Add one with `perdure mcp add`.")


@app.command
def test(name: str, *, json: Json = False) -> int:
    """Connect to a server, and list the tools that the model would get."""
    with SyncClient() as client:
        client.hand_over_keys()
        trial = client.tools.test_mcp_server(name)
    if json:
        print_json(trial)
    elif trial.ok:
        rows = [{"name": tool.name, "description": one_line(tool.description, 70)} for tool in trial.tools]
        print_table(rows, "The server answers, and offers no tools.")
        for warning in trial.warnings:
            tell(warning)
    else:
        tell(trial.error or "")
    return int(not trial.ok)


def _server(name: str) -> McpServer:
    servers = config.load(Home.find()).mcp
    if name not in servers:
        raise NotFoundError(f"No MCP server {name!r}. `perdure mcp list` shows them.")
    return servers[name]


@app.command
def login(name: str, *, scope: Repeated = None, browser: bool = True, json: Json = False) -> None:
    """Sign in to a server with OAuth. With no browser here, open the link elsewhere and paste where it leads.

    Parameters
    ----------
    scope
        Ask for this permission too.
    browser
        Open the link in this machine's browser, if it has one.
    """
    mcp_login.sign_in(Home.find(), name, _server(name), scope or [], browser)
    print_result({"signed_in": name}, f"Signed in. Try it with `perdure mcp test {name}`.", json)


@app.command
def logout(name: str, *, json: Json = False) -> None:
    """Delete a server's OAuth tokens, and ask it to revoke them."""
    outcome = mcp_login.sign_out(Home.find(), name, _server(name))
    texts = {
        "absent": f"You were not signed in to {name}.",
        "revoked": f"Signed out of {name}.",
        "deleted": f"Signed out of {name} here. The server did not confirm that it revoked the tokens.",
    }
    print_result({"signed_out": name, "tokens": outcome}, texts[outcome], json)


@app.command
def prompts(server: str | None = None, *, json: Json = False) -> int:
    """List the prompts of a server, or of all."""
    with SyncClient() as client:
        client.hand_over_keys()
        found = client.tools.mcp_prompts(server)
    rows = [
        {"server": each.server, "prompt": one_line(each.synopsis, 200), "description": one_line(each.description, 70)}
        for each in found.prompts
    ]
    print_list(found.prompts, rows, json, "No prompts.")
    for problem in found.problems:
        tell(problem)
    return int(bool(found.problems))


@app.command
def prompt(
    server: str,
    name: str,
    /,
    *arguments: str,
    session: str | None = None,
    show: Flag = False,
    yes: Flag = False,
    json: Json = False,
) -> int:
    """Send a server's prompt as your message, and show the answer.

    Parameters
    ----------
    arguments
        NAME=VALUE for each of the prompt's arguments.
    session
        Continue this session.
    show
        Print the prompt, and send nothing.
    yes
        Run risky commands without asking.
    """
    from perdure.cli.turns import run

    with SyncClient() as client:
        client.hand_over_keys()
        message = client.tools.mcp_prompt(server, name, prompt_arguments(arguments))
    if show:
        print_result(message, message.text, json)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        images = [Path(folder, f"{n}.{each.media_type.partition('/')[2]}") for n, each in enumerate(message.images)]
        for path, image in zip(images, message.images, strict=True):
            path.write_bytes(base64.b64decode(image.data))
        return run(message.text, session=session, image=images, yes=yes, json=json)


@app.command
def rm(name: str, *, json: Json = False) -> None:
    """Remove a server, and sign out of it. Its keys stay in .env."""
    server = _server(name)
    with suppress(SettingsError):  # such as a URL whose variable is gone
        mcp_login.sign_out(Home.find(), name, server)
    config.update(Home.find(), {("mcp", name): None})
    print_result({"removed": name}, f"Removed {name}.", json)


@app.command
def serve(*, read_only: Flag = False) -> None:
    """Offer search, memory, skills and tasks to another agent, over standard input and output.

    Parameters
    ----------
    read_only
        Offer nothing that starts or stops a task.
    """
    import asyncio

    from perdure.cli.mcp_server import serve_stdio

    new_home.write_defaults(Home.find())
    asyncio.run(serve_stdio(read_only))

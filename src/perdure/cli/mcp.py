"""mcp."""

import os
import re
import shlex
from pathlib import Path
from typing import Any, Literal

from cyclopts import App
from pydantic import ValidationError

from perdure.cli.output import (
    Flag,
    Json,
    Repeated,
    print_json,
    print_list,
    print_result,
    print_table,
    tell,
)
from perdure.client import SyncClient
from perdure.core import settings as config
from perdure.core.errors import ConflictError, NotFoundError, UsageError
from perdure.core.home import Home
from perdure.core.secrets import save_key
from perdure.core.settings.mcp import McpServer, holds_secret
from perdure.core.text import one_line

app = App(name="mcp")


@app.command
def add(
    name: str,
    /,
    *target: str,
    env: Repeated = None,
    header: Repeated = None,
    include: Repeated = None,
    exclude: Repeated = None,
    approve: Literal["never", "destructive", "writes", "always"] | None = None,
    timeout: float | None = None,
    cwd: Path | None = None,
    replace: Flag = False,
    json: Json = False,
) -> None:
    """Add a server: `mcp add NAME URL`, or `mcp add NAME -- COMMAND ARGUMENT...`.

    Parameters
    ----------
    env
        NAME=VALUE for the command. A secret is saved in .env.
    header
        "Name: value" for the URL. A secret is saved in .env.
    include
        Offer only the tools that match this glob.
    exclude
        Hide the tools that match this glob.
    approve
        Which tools need approval. By default, those that the server marks as destructive.
    """
    home = Home.find()
    keys = dict[str, str]()
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
        raise UsageError("A server's name has up to 40 letters, digits, dashes and underscores.")
    if name in config.load(home).mcp and not replace:
        raise ConflictError(f"There is a server {name!r} already. Add --replace to change it.")
    table = _target(target) | {"env": _pairs(name, env, "=", keys), "headers": _pairs(name, header, ":", keys)}
    table |= {"include": include, "exclude": exclude, "approve": approve, "timeout": timeout}
    table |= {"cwd": cwd and str(cwd.expanduser().resolve())}
    table = {key: value for key, value in table.items() if value or value == 0}
    try:
        server = McpServer(**table)
    except ValidationError as error:
        raise UsageError(config.describe(error)) from error
    for key, value in keys.items():
        save_key(home, key, value)
    config.update(home, {("mcp", name): table})
    print_result(_view(name, server), f"Added. Try it with `perdure mcp test {name}`.", json)


def _target(words: tuple[str, ...]) -> dict[str, Any]:
    if len(words) == 1 and "://" in words[0]:
        return {"url": words[0]}
    try:
        if len(words) == 1 and not os.path.exists(words[0]):
            words = tuple(shlex.split(words[0]))
        program, *arguments = words
    except ValueError:
        raise UsageError("Give a URL, or a command after --.") from None
    if "/" in program and program[0] not in "~$":
        program = os.path.abspath(program)
    return {"command": program, "args": arguments}


def _pairs(server: str, given: list[str] | None, mark: str, keys: dict[str, str]) -> dict[str, str]:
    """Secrets go into `keys`, and a reference stands in their place."""
    pairs = {}
    for each in given or []:
        name, found, value = (part.strip() for part in each.partition(mark))
        if not (name and found):
            raise UsageError(f"Write each as NAME{mark}VALUE.")
        if holds_secret(name, value):
            key = re.sub(r"[^A-Z0-9]", "_", f"MCP_{server}_{name}_SECRET".upper())
            scheme = "Bearer " if value.startswith("Bearer ") else ""
            keys[key] = value.removeprefix(scheme)
            value = f"{scheme}${{{key}}}"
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
    else:
        tell(trial.error or "")
    return int(not trial.ok)


@app.command
def rm(name: str, *, json: Json = False) -> None:
    """Remove a server. Its keys stay in .env."""
    if name not in config.load(Home.find()).mcp:
        raise NotFoundError(f"No MCP server {name!r}. `perdure mcp list` shows them.")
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

    asyncio.run(serve_stdio(read_only))

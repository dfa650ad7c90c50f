"""tools."""

from typing import Any

from cyclopts import App

from perdure.cli.output import Json, print_json, print_rows, say, tell
from perdure.client import SyncClient
from perdure.core import settings as config
from perdure.core.errors import NotFoundError, UsageError
from perdure.core.home import Home
from perdure.core.settings.section import suggest
from perdure.core.text import one_line

app = App(name="tools")


def _tools() -> list[dict[str, Any]]:
    with SyncClient() as client:
        client.hand_over_keys()
        found = client.get("/v1/tools")
        for problem in client.get("/v1/tools/problems"):
            tell(problem)
    return list(found)


def _selectors(tool: dict[str, Any]) -> set[str]:
    return {tool["name"], tool["toolset"], tool["toolset"].partition(":")[0]}


@app.default
@app.command(name="list")
def list_tools(*, json: Json = False) -> None:
    """List every tool, with its toolset and whether it is on."""
    tools = _tools()
    for tool in [] if json else tools:
        tool |= {"state": "on" if tool["enabled"] else "off", "description": one_line(tool["description"], 70)}
    print_rows(tools, ["name", "toolset", "state", "description"], json, "No tools.")


@app.command
def show(name: str, *, json: Json = False) -> None:
    """Print a tool's description and its arguments."""
    tools = {tool["name"]: tool for tool in _tools()}
    if name not in tools:
        raise NotFoundError(f"No tool {name!r}; {suggest(name, list(tools))}")
    if json:
        return print_json(tools[name])
    say(tools[name]["description"])
    schema = tools[name]["parameters"]
    for argument, about in schema.get("properties", {}).items():
        kind = " | ".join(map(str, about.get("enum", []))) or about.get("type", "any")
        need = ", required" if argument in schema.get("required", []) else ""
        say(f"  {argument} ({kind}{need}) {about.get('description', '')}".rstrip())
    return None


@app.command
def enable(*names: str, json: Json = False) -> None:
    """Switch tools or toolsets on, from the next turn."""
    tools, off = _known(names)
    chosen = [tool for tool in tools if _selectors(tool) & set(names)]
    lifted = off & {name for tool in chosen for name in _selectors(tool)}
    # Switching on one tool of a toolset that is off leaves the rest of it off.
    rest = {tool["name"] for tool in tools if _selectors(tool) & lifted and tool not in chosen}
    _save(off - lifted - set(names) | rest, json)


@app.command
def disable(*names: str, json: Json = False) -> None:
    """Switch tools or toolsets off, from the next turn."""
    _save(_known(names)[1] | set(names), json)


def _known(names: tuple[str, ...]) -> tuple[list[dict[str, Any]], set[str]]:
    if not names:
        raise UsageError("Name a tool or a toolset. `perdure tools` lists them.")
    tools = _tools()
    off = set(config.load(Home.find()).tools.disabled)
    known = off.union(*map(_selectors, tools))
    for name in names:
        if name not in known:
            raise NotFoundError(f"No tool or toolset {name!r}; {suggest(name, sorted(known))}")
    return tools, off


def _save(off: set[str], as_json: bool) -> None:
    config.update(Home.find(), {("tools", "disabled"): sorted(off)})
    if as_json:
        return print_json({"disabled": sorted(off)})
    return say(f"Every tool is on except {', '.join(sorted(off))}." if off else "Every tool is on.")

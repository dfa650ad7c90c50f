"""tools."""

from cyclopts import App

from perdure.cli.output import Json, print_json, print_list, print_result, say, tell
from perdure.client import SyncClient
from perdure.core import settings as config
from perdure.core.errors import NotFoundError, UsageError
from perdure.core.home import Home
from perdure.core.settings.section import suggest
from perdure.core.text import one_line
from perdure.schemas.tools import ToolInfo

app = App(name="tools")


def _tools() -> list[ToolInfo]:
    with SyncClient() as client:
        client.hand_over_keys()
        found = client.tools.list()
        for problem in client.tools.problems():
            tell(problem)
    return found


def _selectors(tool: ToolInfo) -> set[str]:
    return {tool.name, tool.toolset, tool.toolset.partition(":")[0]}


@app.default
@app.command(name="list")
def list_tools(*, json: Json = False) -> None:
    """List every tool, with its toolset and whether it is on."""
    tools = _tools()
    rows = [
        {
            "name": tool.name,
            "toolset": tool.toolset,
            "state": "on" if tool.enabled else "off",
            "description": one_line(tool.description, 70),
        }
        for tool in tools
    ]
    print_list(tools, rows, json, "No tools.")


@app.command
def show(name: str, *, json: Json = False) -> None:
    """Print a tool's description and its arguments."""
    tools = {tool.name: tool for tool in _tools()}
    if name not in tools:
        raise NotFoundError(f"No tool {name!r}; {suggest(name, list(tools))}")
    tool = tools[name]
    if json:
        print_json(tool)
        return
    say(tool.description)
    schema = tool.parameters
    for argument, about in schema.get("properties", {}).items():
        kind = " | ".join(map(str, about.get("enum", []))) or about.get("type", "any")
        if argument in schema.get("required", []):
            kind = f"{kind}, required"
        say(f"  {argument} ({kind}) {about.get('description', '')}".rstrip())


@app.command
def enable(*names: str, json: Json = False) -> None:
    """Switch tools or toolsets on, from the next turn."""
    tools, off = _known(names)
    chosen = [tool for tool in tools if _selectors(tool) & set(names)]
    lifted = off & {name for tool in chosen for name in _selectors(tool)}
    # Switching on one tool of a toolset that is off leaves the rest of it off.
    rest = {tool.name for tool in tools if _selectors(tool) & lifted and tool not in chosen}
    _save(off - lifted - set(names) | rest, json)


@app.command
def disable(*names: str, json: Json = False) -> None:
    """Switch tools or toolsets off, from the next turn."""
    _, off = _known(names)
    _save(off | set(names), json)


def _known(names: tuple[str, ...]) -> tuple[list[ToolInfo], set[str]]:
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
    text = "Every tool is on."
    if off:
        text = f"Every tool is on except {', '.join(sorted(off))}."
    print_result({"disabled": sorted(off)}, text, as_json)

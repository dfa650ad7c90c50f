"""skills hub."""

import os

from cyclopts import App

from perdure.cli.output import Json, print_list, print_result
from perdure.client import SyncClient

app = App(name="hub", help="Git repositories of skills, to search and install from.")


@app.default
@app.command(name="list")
def list_hubs(*, json: Json = False) -> None:
    """List your hubs."""
    with SyncClient() as client:
        hubs = client.skills.hubs()
    rows = [{"name": hub.name, "url": hub.url} for hub in hubs]
    print_list(hubs, rows, json, "No hubs. Add one: `perdure skills hub add NAME URL`.")


@app.command
def add(name: str, url: str, *, json: Json = False) -> None:
    """Add a git repository as a hub.

    Parameters
    ----------
    url
        A git address, or the folder of a repository.
    """
    if os.path.isdir(url):
        url = f"file://{os.path.abspath(url)}"
    with SyncClient() as client:
        hub = client.skills.add_hub(name, url)
    print_result(hub, f"Added. Install from it with `perdure skills install {name}/SKILL`.", json)


@app.command
def remove(name: str, *, json: Json = False) -> None:
    """Remove a hub. The skills from it stay."""
    with SyncClient() as client:
        removed = client.skills.remove_hub(name)
    print_result(removed, "Removed.", json)

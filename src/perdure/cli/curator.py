"""curator."""

from typing import Any

from cyclopts import App

from perdure.cli.learned import say_change
from perdure.cli.output import Flag, Json, print_json, print_rows, say
from perdure.client import SyncClient, segment

app = App(name="curator")
_RUNS = "/v1/curator/runs"


@app.command
def run(*, dry_run: Flag = False, json: Json = False) -> int:
    """Tidy the skills and facts that the agent made, now.

    Parameters
    ----------
    dry_run
        Show what would change.
    """
    with SyncClient() as client:
        client.hand_over_keys()
        report = client.request("POST", _RUNS, {"dry_run": dry_run})
        while report["status"] == "running":
            report = client.get(f"{_RUNS}/{report['id']}", wait=30)
    _show(report, json)
    return int(report["status"] == "failed")


@app.default
@app.command(name="list")
def list_runs(*, json: Json = False) -> None:
    """List the latest runs."""
    with SyncClient() as client:
        runs = client.get(_RUNS)
    rows = runs if json else [each | {"changes": len(each["changes"])} for each in runs]
    print_rows(rows, ["id", "created_at", "status", "dry_run", "changes"], json, "No runs yet: `perdure curator run`.")


@app.command
def show(run: str, *, json: Json = False) -> None:
    """Show what a run changed."""
    with SyncClient() as client:
        _show(client.get(f"{_RUNS}/{segment(run)}"), json)


@app.command
def undo(run: str, *, json: Json = False) -> None:
    """Take back a whole run."""
    with SyncClient() as client:
        _show(client.request("POST", f"{_RUNS}/{segment(run)}/undo", repeatable=True), json)


def _show(report: dict[str, Any], json: bool) -> None:
    if json:
        return print_json(report)
    for change in report["changes"]:
        say_change(change)
    if report["error"] or not report["changes"]:
        say(report["error"] or ("Still running." if report["status"] == "running" else "Nothing needs tidying."))
    elif report["dry_run"]:
        say("This was a dry run, so nothing was changed.")
    elif any(change["state"] == "applied" for change in report["changes"]):
        say(f"To take it all back: perdure curator undo {report['id']}")
    return None

"""curator."""

from cyclopts import App

from perdure.cli.learned import described
from perdure.cli.output import Flag, Json, print_json, print_list, say
from perdure.client import SyncClient
from perdure.schemas.changes import Change, CuratorRun

app = App(name="curator")
_NO_RUNS = (
    "No runs yet. One is due every six hours, once you have a fact or a learned skill and have not chatted for "
    "15 minutes. `perdure curator run` starts one now."
)


@app.command
def run(*, dry_run: Flag = False, json: Json = False) -> int:
    """Tidy facts, and the skills that the agent made, now.

    Parameters
    ----------
    dry_run
        Show what would change.
    """
    with SyncClient() as client:
        client.hand_over_keys()
        report = client.curator.start(dry_run=dry_run)
        while report.status == "running":
            report = client.curator.get(report.id, wait=30)
    _show(report, json)
    return int(report.status == "failed")


@app.default
@app.command(name="list")
def list_runs(*, json: Json = False) -> None:
    """List the latest runs."""
    with SyncClient() as client:
        runs = client.curator.list()
    rows = [
        {
            "id": each.id,
            "created": each.created_at,
            "status": each.status,
            "dry run": each.dry_run,
            "changes": len(each.changes),
        }
        for each in runs
    ]
    print_list(runs, rows, json, _NO_RUNS)


@app.command
def show(run: str, *, json: Json = False) -> None:
    """Show what a run changed."""
    with SyncClient() as client:
        _show(client.curator.get(run), json)


@app.command
def undo(run: str, *, json: Json = False) -> None:
    """Take back a whole run."""
    with SyncClient() as client:
        _show(client.curator.undo(run), json)


def _show(report: CuratorRun, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    for change in report.changes:
        say(described(change))
    if report.error:
        say(report.error)
    elif not report.changes and report.status == "running":
        say("Still running.")
    elif not report.changes:
        say("Nothing needs tidying.")
    elif report.dry_run:
        say("This was a dry run, so nothing was changed.")
    elif any(isinstance(change, Change) and change.state == "applied" and change.command for change in report.changes):
        say(f"To take it all back: perdure curator undo {report.id}")

"""rules: what "always allow" has saved."""

from cyclopts import App

from perdure.cli.output import Json, print_list, print_result
from perdure.client import SyncClient
from perdure.core.text import one_line

app = App(name="rules")


@app.default
@app.command(name="list")
def list_rules(*, json: Json = False) -> None:
    """List the commands and paths that you have allowed for good."""
    with SyncClient() as client:
        rules = client.approvals.rules()
    rows = [{"id": each.id, "allows": each.subject, "in": each.directory, "on": each.backend} for each in rules]
    print_list(rules, rows, json, "No rules. `perdure approve --always` saves one.")


@app.command(name=["rm", "remove"])
def remove(rule: str, *, json: Json = False) -> None:
    """Remove a rule. From now on, what it allowed is asked again."""
    with SyncClient() as client:
        removed = client.approvals.remove_rule(rule)
    print_result(removed, f"No longer allowed: {one_line(removed.subject)}", json)

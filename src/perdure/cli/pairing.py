"""pairing: who may talk to the agent from chat platforms."""

from cyclopts import App

from perdure.cli.output import Flag, Json, print_json, print_rows, say, tell
from perdure.client import SyncClient

app = App(name="pairing", help="Let people in from chat platforms.")


@app.command(name="list")
def everyone(*, json: Json = False) -> None:
    """List who waits with a code, and who is let in."""
    with SyncClient() as client:
        columns = ["platform", "account", "name", "state", "role", "code", "expires_at"]
        print_rows(client.get("/v1/pairing"), columns, json, "Nobody is let in, and nobody is waiting.")


app.default(everyone)


@app.command
def approve(code: str, *, owner: Flag = False, json: Json = False) -> None:
    """Let in whoever was given this code: as a guest or, with --owner, as yourself."""
    with SyncClient() as client:
        done = client.request("POST", "/v1/pairing/approve", {"code": code, "as_owner": owner})
    if demoted := done.get("demoted"):
        tell(f"{demoted} counted as yours and is now a guest. If it is yours, name it under `owner` in config.toml.")
    if json:
        return print_json(done)
    return say("Let in {name} ({platform} {account}) as {role}.".format(**done))


@app.command
def revoke(platform: str, account: str, *, json: Json = False) -> None:
    """Shut out an account that was paired, and undo its link."""
    with SyncClient() as client:
        done = client.request("POST", "/v1/pairing/revoke", {"platform": platform, "account": account})
    outcome = "is unlinked, but config.toml still lets it in" if done["still_allowed"] else "is shut out"
    if json:
        return print_json(done)
    return say(f"{done['account']} on {platform} {outcome}.")

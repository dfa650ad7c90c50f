"""pairing: who may talk to the agent from chat platforms."""

from cyclopts import App

from perdure.cli.output import Flag, Json, print_list, print_result, tell
from perdure.client import SyncClient

app = App(name="pairing", help="Let people in from chat platforms.")


@app.command(name="list")
def everyone(*, json: Json = False) -> None:
    """List who waits with a code, and who is let in."""
    with SyncClient() as client:
        accounts = client.pairing.list()
    rows = [
        {
            "platform": each.platform,
            "account": each.account,
            "name": each.name,
            "state": each.state,
            "role": each.role,
            "code": each.code,
            "expires": each.expires_at,
        }
        for each in accounts
    ]
    print_list(accounts, rows, json, "Nobody is let in, and nobody is waiting.")


app.default(everyone)


@app.command
def approve(code: str, *, owner: Flag = False, json: Json = False) -> None:
    """Let in whoever was given this code: as a guest or, with --owner, as yourself.

    Parameters
    ----------
    owner
        The account is your own, and gets all your tools and memory.
    """
    with SyncClient() as client:
        admitted = client.pairing.approve(code, as_owner=owner)
    if demoted := admitted.demoted:
        tell(f"{demoted} counted as yours and is now a guest. If it is yours, name it under `owner` in config.toml.")
    print_result(admitted, f"Let in {admitted.name} ({admitted.platform} {admitted.account}) as {admitted.role}.", json)


@app.command
def revoke(platform: str, account: str, *, json: Json = False) -> None:
    """Shut out an account that was paired, and undo its link.

    Parameters
    ----------
    account
        Its id, as `perdure pairing list` shows it.
    """
    with SyncClient() as client:
        revoked = client.pairing.revoke(platform, account)
    outcome = "is shut out"
    if revoked.still_allowed:
        outcome = "is unlinked, but config.toml still lets it in"
    print_result(revoked, f"{revoked.account} on {platform} {outcome}.", json)

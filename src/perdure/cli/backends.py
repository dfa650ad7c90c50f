"""backends."""

from cyclopts import App

from perdure.cli.output import Json, interactive, print_json, print_rows, say, tell
from perdure.client import SyncClient, segment
from perdure.core.errors import UsageError

app = App(name="backends")


@app.command(name="list")
def list_backends(*, json: Json = False) -> None:
    """List the places where commands can run. Add one as [backends.NAME] in config.toml."""
    with SyncClient() as client:
        rows = client.get("/v1/backends")
    shown = rows if json else [row | {"default": "default" * row["default"]} for row in rows]
    print_rows(shown, ["name", "kind", "place", "default"], json, "")


@app.command
def test(name: str | None = None, *, json: Json = False) -> int:
    """Make a sandbox, try a command and a file in it, and remove it. With no name, try every backend."""
    results = []
    with SyncClient() as client:
        client.hand_over_keys()
        for each in [name] if name else [row["name"] for row in client.get("/v1/backends")]:
            results.append(result := client.request("POST", f"/v1/backends/{segment(each)}/test"))
            if not json:
                say(f"{each}: {'ok' if result['ok'] else 'failed'} after {result['seconds']} s. {result['detail']}")
    if json:
        print_json(results[0] if name else results)
    return int(not all(result["ok"] for result in results))


@app.command
def trust(name: str, *, fingerprint: str = "", json: Json = False) -> None:
    """Show a new SSH host's key, and add it to known_hosts.

    Parameters
    ----------
    fingerprint
        Trust the key without asking if it has this fingerprint, such as SHA256:abc.
    """
    path = f"/v1/backends/{segment(name)}/trust"
    with SyncClient() as client:
        client.hand_over_keys()
        found = client.request("POST", path, {"fingerprint": fingerprint})
        while not found["trusted"]:
            tell(f"{found['host']} presents the key {found['fingerprint']}.")
            tell("Compare it with what `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` prints on that machine.")
            if json or not interactive():
                raise UsageError(f"If it matches, run this again with --fingerprint {found['fingerprint']}")
            if input("Trust it? [y/N] ").strip().lower() not in ("y", "yes"):
                raise UsageError("Nothing was trusted.")
            client.request("POST", path, {"fingerprint": found["fingerprint"]})
            found = client.request("POST", path, {})  # it may have been a jump host
    if json:
        return print_json(found)
    return say(f"{found['host']} is trusted.")

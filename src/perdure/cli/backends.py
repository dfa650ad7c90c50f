"""backends."""

from cyclopts import App

from perdure.cli.output import (
    Json,
    interactive,
    print_json,
    print_list,
    print_result,
    say,
    tell,
)
from perdure.cli.prompting import confirm
from perdure.client import SyncClient
from perdure.core.errors import UsageError

app = App(name="backends")


@app.command(name="list")
def list_backends(*, json: Json = False) -> None:
    """List the places where commands can run. Add one as [backends.NAME] in config.toml."""
    with SyncClient() as client:
        backends = client.backends.list()
    rows = [
        {"name": each.name, "kind": each.kind, "place": each.place, "default": "default" if each.default else ""}
        for each in backends
    ]
    print_list(backends, rows, json)


@app.command
def test(name: str | None = None, *, json: Json = False) -> int:
    """Make a sandbox, try a command and a file in it, and remove it. With no name, try every backend."""
    trials = []
    with SyncClient() as client:
        client.hand_over_keys()
        names = [name] if name else [backend.name for backend in client.backends.list()]
        for each in names:
            trial = client.backends.test(each)
            trials.append(trial)
            if not json:
                outcome = "ok" if trial.ok else "failed"
                say(f"{each}: {outcome} after {trial.seconds} s. {trial.detail}")
    if json:
        print_json(trials[0] if name else trials)
    return int(not all(trial.ok for trial in trials))


@app.command
def trust(name: str, *, fingerprint: str = "", json: Json = False) -> None:
    """Show a new SSH host's key, and add it to known_hosts.

    Parameters
    ----------
    fingerprint
        Trust the key without asking if it has this fingerprint, such as SHA256:abc.
    """
    with SyncClient() as client:
        client.hand_over_keys()
        key = client.backends.trust(name, fingerprint)
        while not key.trusted:
            tell(f"{key.host} presents the key {key.fingerprint}.")
            tell("Compare it with what `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` prints on that machine.")
            if json or not interactive():
                raise UsageError(f"If it matches, run this again with --fingerprint {key.fingerprint}")
            if not confirm("Trust it?"):
                raise UsageError("Nothing was trusted.")
            client.backends.trust(name, key.fingerprint or "")
            key = client.backends.trust(name)  # it may have been a jump host
    print_result(key, f"{key.host} is trusted.", json)

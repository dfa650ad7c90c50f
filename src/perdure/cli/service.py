"""service."""

import os

from cyclopts import App

from perdure.cli.output import Flag, Json, print_result, tell
from perdure.core.home import Home
from perdure.core.secrets import Secrets, save_key
from perdure.infra import stack
from perdure.infra.units import proxies_with_passwords, unit_for

app = App(name="service")


@app.command
def install(*, dry_run: Flag = False, json: Json = False) -> None:
    """Have systemd or launchd start the stack now, and again after a reboot.

    Parameters
    ----------
    dry_run
        Print the unit, and change nothing.
    """
    home = Home.find()
    unit = unit_for(home)
    if not dry_run:
        # The service has none of this shell's variables, and without these it would start an empty stack.
        servers = ("PERDURE_DATABASE_URL", "PERDURE_TEMPORAL_ADDRESS", "PERDURE_TEMPORAL_NAMESPACE")
        for name in (*servers, *proxies_with_passwords()):
            if value := os.environ.get(name):
                save_key(home, name, value)
                tell(f"Saved {name} in {home.dotenv}.")
        Secrets(home).hand_over(os.environ)
        stack.prepare(home)
        if advice := unit.install():
            tell(advice)
    elif hidden := proxies_with_passwords():
        tell(f"{', '.join(hidden)} would be saved in {home.dotenv}, since the address holds a password.")
    if agent := os.environ.get("SSH_AUTH_SOCK"):
        tell(
            f"The service uses the ssh-agent at {agent}. If that one ends with your login, "
            "name a key file in your SSH backends."
        )
    result = {"name": unit.name, "path": unit.path, "installed": not dry_run, "text": unit.text}
    if dry_run:
        print_result(result, unit.text, json)
    else:
        print_result(result, f"Installed and started {unit.path}.", json)


@app.command
def uninstall(*, json: Json = False) -> None:
    """Stop the service and remove its unit. Your data stays."""
    unit = unit_for(Home.find())
    removed = unit.uninstall()
    text = "No service is installed for this home."
    if removed:
        text = f"Removed {unit.path}."
    print_result({"name": unit.name, "path": unit.path, "removed": removed}, text, json)

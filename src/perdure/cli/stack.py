"""up, down, status, logs and ui."""

import os

from perdure.cli.links import open_in_browser, ui_link
from perdure.cli.output import Flag, Json, print_json, print_result, say, tell
from perdure.core import settings
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.settings.section import suggest
from perdure.infra import stack


def up(*, foreground: Flag = False, quiet: Flag = False, json: Json = False) -> None:
    """Start Postgres, Temporal and a worker, installing them on first use.

    Parameters
    ----------
    foreground
        Supervise them from this process, for a service manager.
    quiet
        Print nothing but downloads and errors.
    """
    if foreground:
        stack.run_in_foreground(Home.find())
        return
    stack.up(Home.find())
    if not quiet:
        status(json=json)


def down(*, json: Json = False) -> None:
    """Stop the stack. Running commands go on, and unfinished turns resume at the next start."""
    stack.down(Home.find())
    status(json=json)


def status(*, json: Json = False) -> None:
    """Show what is running, and where its data is."""
    found = stack.status(Home.find())
    if json:
        print_json(found)
        return
    if found["problem"]:
        say(f"{found['home']}: started, but takes no work. {found['problem']}")
    else:
        say(f"{found['home']}: {'running' if found['running'] else 'not running'}")
    if found["outdated"]:
        say(f"  {found['outdated']} The next command replaces the stack.")
    for name, service in found["services"].items():
        location = service.get("data")
        if service.get("external"):
            state = "external"
            location = service.get("url")
        elif service["pid"]:
            state = f"pid {service['pid']}"
        else:
            state = "stopped"
        places = [service.get("address"), service.get("ui"), location]
        say(f"  {name:<9} {state:<12} {'  '.join(filter(None, places))}".rstrip())


def logs(service: str = "worker", *, lines: int = 50, follow: Flag = False, json: Json = False) -> None:
    """Show the end of a log: worker, postgres, temporal, supervisor, model, gateway, dashboard or browser.

    Parameters
    ----------
    lines
        How many of the last lines to show.
    follow
        Keep printing new lines until Ctrl-C.
    """
    home = Home.find()
    known = sorted({"worker", "postgres", "temporal", "supervisor", *(path.stem for path in home.logs.glob("*.log"))})
    if service not in known:
        raise UsageError(f"No log {service!r}; {suggest(service, known)}")
    if follow:
        os.execvp("tail", ["tail", "-n", str(lines), "-F", str(home.logs / f"{service}.log")])
    text = stack.log_tail(home, service, max(lines, 1))
    if text or json:
        print_result(text.splitlines(), text, json)
    else:
        tell("The log is empty.")


def ui(subject: str = "", *, json: Json = False) -> None:
    """Open the Temporal UI, at a turn or a session if one is named.

    Parameters
    ----------
    subject
        The id of a turn or a session.
    """
    home = Home.find()
    stack.up(home)
    link = ui_link(home, subject)
    if not link:
        raise UsageError("Temporal is external. Set temporal.ui in config.toml to the address of its UI.")
    if json:
        print_json({"url": link})
        return
    open_in_browser(link)
    say(link)
    if not settings.load(home).temporal.ui:
        tell("`perdure dashboard --temporal` opens it with titles and costs in the list, and with the messages' text.")

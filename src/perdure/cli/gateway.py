"""gateway: running the chat platforms, setting them up, and seeing how they are."""

import getpass
import re
import sys
from typing import Annotated, Any

from cyclopts import App, Parameter

from perdure.cli.output import Flag, Json, interactive, print_json, print_rows, say, tell
from perdure.client import SyncClient
from perdure.core import settings as config
from perdure.core.errors import SettingsError, UsageError
from perdure.core.home import Home
from perdure.core.secrets import Secrets, save_key
from perdure.core.settings.gateway import PLATFORMS, GatewaySettings
from perdure.core.settings.section import suggest
from perdure.core.text import one_line

app = App(name="gateway", help="Connect chat platforms. With no command, run them in the foreground.")
MessageId = Annotated[str, Parameter(help="As `perdure gateway status` shows it.")]


@app.default
def foreground(*, json: Json = False) -> None:
    """Run the configured platforms until interrupted."""
    from perdure.gateway import process

    home = Home.find()
    _check(home)
    process.run(home)
    if json:
        print_json({"running": False})


@app.command
def start(*, json: Json = False) -> None:
    """Have the stack keep the gateway running, from now on."""
    home = Home.find()
    _check(home)
    with SyncClient() as client:
        client.get("/v1/gateway/backlog")
    if not home.is_supervised():
        raise UsageError("No supervisor runs this home's stack. Run `perdure gateway` as a service of its own.")
    home.request_service("gateway", "perdure.gateway")
    if json:
        return print_json({"supervised": True})
    return say("Started. See `perdure gateway status`.")


@app.command
def stop(*, json: Json = False) -> None:
    """Undo `start`. Replies wait in the outbox."""
    Home.find().service_request("gateway").unlink(missing_ok=True)
    if json:
        return print_json({"supervised": False})
    return say("The stack no longer runs the gateway.")


@app.command
def status(*, json: Json = False) -> None:
    """Show each platform's connection, and the messages that wait, were refused or may not have arrived."""
    from perdure.gateway import process

    home = Home.find()
    found = process.running(home)
    settings = config.load(home).gateway
    with SyncClient() as client:
        backlog = {row["platform"]: row for row in client.get("/v1/gateway/backlog")}
        messages = client.get("/v1/gateway/outbox")
    states = dict.fromkeys(backlog, "not configured") | dict.fromkeys(settings.platforms(), "stopped")
    states |= _problems(home, settings) | (found["platforms"] if found else {})
    idle = {"pending": 0, "failed": 0, "last_error": None}
    rows = [{"platform": name, "state": state} | idle | backlog.get(name, {}) for name, state in states.items()]
    if json:
        return print_json(
            {"running": bool(found), "pid": found and found["pid"], "platforms": rows, "messages": messages}
        )
    tell(f"The gateway is running (pid {found['pid']})." if found else "The gateway is not running.")
    print_rows(rows, ["platform", "state", *idle], False, "No platform is set up. Run `perdure gateway setup`.")
    if messages:
        tell("Not delivered. `perdure gateway retry ID` sends one again, and `perdure gateway drop ID` gives it up:")
        shown = [each | {"id": each["id"][:8], "text": one_line(each["text"], 40)} for each in messages]
        print_rows(shown, ["id", "platform", "chat", "state", "text", "error"], False, "")
    return None


@app.command
def retry(id: MessageId, *, json: Json = False) -> None:
    """Send a message again that waits, was refused or may not have arrived."""
    message = _act_on(id, "retry")
    if json:
        return print_json(message)
    return say("It is queued for {platform}:{chat}.".format(**message))


@app.command
def drop(id: MessageId, *, json: Json = False) -> None:
    """Give up a message for good, so that those behind it are sent."""
    message = _act_on(id, "drop")
    if json:
        return print_json(message)
    return say("Dropped the message to {platform}:{chat}.".format(**message))


def _act_on(message_id: str, action: str) -> dict[str, Any]:
    if not re.fullmatch(r"[0-9a-fA-F-]+", message_id):
        raise UsageError(f"{message_id!r} is not a message's id. `perdure gateway status` lists them.")
    with SyncClient() as client:
        return dict(client.request("POST", f"/v1/gateway/outbox/{message_id}/{action}"))


@app.command
def setup(
    platform: str | None = None,
    *,
    owner: Annotated[str, Parameter(help="Your own account's id on the platform.")] = "",
    values: Annotated[list[str] | None, Parameter(name="--set", negative="", help="A setting, as NAME=VALUE.")] = None,
    ask: Annotated[Flag, Parameter(help="Ask again for keys that are saved already.")] = False,
    json: Json = False,
) -> None:
    """Add a platform. Keys are asked for, or taken from the environment, and saved in .env."""
    home = Home.find()
    asking = interactive()
    platform = (platform or (_ask(f"Platform ({', '.join(PLATFORMS)})") if asking else "")).lower()
    if platform not in PLATFORMS:
        raise UsageError(f"Name a platform; {suggest(platform, list(PLATFORMS))}")
    kind = PLATFORMS[platform]
    secrets = Secrets(home)
    table = getattr(config.load(home).gateway, platform) or kind()
    changes: dict[str, Any] = {"enabled": True}
    for name, sign, value in (each.partition("=") for each in values or []):
        if not sign:
            raise UsageError("--set takes NAME=VALUE.")
        current = getattr(table, name, None)
        changes[name] = value.split(",") if isinstance(current, list) else value
    for name in kind.needs:
        if asking and not (changes.get(name) or getattr(table, name)):
            changes[name] = _ask(f"{name} {kind.model_fields[name].description or ''}".strip())
    keys = {
        name: (None if ask else secrets.get(name)) or (asking and getpass.getpass(f"{name}: ")) for name in kind.keys
    }
    if asking and not (owner or table.owner):
        owner = _ask("Your own account's id (or nothing, to pair it later)")
    if owner:
        changes["owner"] = list(dict.fromkeys([*table.owner, owner]))
    settings = config.update(home, {("gateway", platform, name): value for name, value in changes.items()}).gateway
    for name, key in keys.items():
        if key:
            save_key(home, name, key.strip())
    if problem := _problems(home, settings).get(platform):
        raise SettingsError(f"[gateway.{platform}] is saved, but cannot start yet. {problem}")
    if json:
        return print_json({"platform": platform, "settings": getattr(settings, platform).model_dump()})
    return say(f"{platform} is set up. Run `perdure gateway`, or `perdure gateway start` to keep it running.")


def _ask(prompt: str) -> str:
    print(f"{prompt}: ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def _problems(home: Home, settings: GatewaySettings) -> dict[str, str]:
    from perdure.gateway.connection import missing

    secrets = Secrets(home)
    return {
        name: problem
        for name, table in settings.platforms().items()
        if (problem := missing(name, table, {key: secrets.get(key) or "" for key in table.keys}))
    }


def _check(home: Home) -> None:
    """Refuse to start if no platform could."""
    from perdure.gateway import platforms

    settings = config.load(home).gateway
    problems = _problems(home, settings)
    for name in [name for name in settings.platforms() if name not in problems]:
        try:
            platforms.load(name)
        except UsageError as error:
            problems[name] = str(error)
        else:
            if not settings.owner_accounts():
                tell("config.toml names no `owner` account, so the accounts in `allow` are guests, with few tools.")
            return
    reasons = " ".join(f"{name}: {problem}" for name, problem in problems.items())
    raise SettingsError(reasons or "No chat platform is set up. Run `perdure gateway setup`.")

"""gateway: running the chat platforms, setting them up, and seeing how they are."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import App, Parameter

from perdure.cli import new_home, prompting
from perdure.cli.output import (
    Flag,
    Json,
    Row,
    interactive,
    print_json,
    print_result,
    print_table,
    tell,
)
from perdure.client import SyncClient
from perdure.core import gateway_state
from perdure.core import settings as config
from perdure.core.errors import SettingsError, UsageError
from perdure.core.home import Home
from perdure.core.secrets import Secrets, save_key
from perdure.core.settings.gateway import PLATFORMS, GatewaySettings, PlatformSettings
from perdure.core.settings.section import suggest
from perdure.core.text import one_line
from perdure.schemas.gateway import Backlog, UndeliveredMessage

app = App(name="gateway", help="Connect chat platforms. With no command, run them in the foreground.")
MessageId = Annotated[str, Parameter(help="As `perdure gateway status` shows it.")]


@dataclass
class _PlatformStatus:
    platform: str
    state: str = "not configured"
    pending: int = 0
    failed: int = 0
    last_error: str | None = None


@app.default
def foreground(*, json: Json = False) -> None:
    """Run the configured platforms until interrupted."""
    from perdure.gateway import process

    home = Home.find()
    _check(home)
    new_home.write_defaults(home)
    process.run(home)
    if json:
        print_json({"running": False})


@app.command
def start(*, json: Json = False) -> None:
    """Have the stack keep the gateway running, from now on."""
    home = Home.find()
    _check(home)
    new_home.write_defaults(home)
    with SyncClient() as client:
        client.gateway.backlog()  # starts the stack
    if not home.is_supervised():
        raise UsageError("No supervisor runs this home's stack. Run `perdure gateway` as a service of its own.")
    home.request_service("gateway", "perdure.gateway")
    print_result({"supervised": True}, "Started. See `perdure gateway status`.", json)


@app.command
def stop(*, json: Json = False) -> None:
    """Undo `start`. Replies wait in the outbox."""
    Home.find().service_request("gateway").unlink(missing_ok=True)
    print_result({"supervised": False}, "The stack no longer runs the gateway.", json)


@app.command
def status(*, json: Json = False) -> None:
    """Show each platform's connection, and the messages that wait, were refused or may not have arrived."""

    home = Home.find()
    running = gateway_state.running(home)
    settings = config.load(home).gateway
    with SyncClient() as client:
        backlog = client.gateway.backlog()
        messages = client.gateway.undelivered()
    states = dict.fromkeys(settings.platforms(), "stopped") | _problems(home, settings)
    pid = None
    if running:
        states |= running["platforms"]
        pid = running["pid"]
    platforms = _platform_statuses(backlog, states)
    if json:
        print_json({"running": bool(running), "pid": pid, "platforms": platforms, "messages": messages})
        return
    if running:
        tell(f"The gateway is running (pid {pid}).")
    else:
        tell("The gateway is not running.")
    print_table([_platform_row(each) for each in platforms], "No platform is set up. Run `perdure gateway setup`.")
    if messages:
        tell("Not delivered. `perdure gateway retry ID` sends one again, and `perdure gateway drop ID` gives it up:")
        print_table([_message_row(message) for message in messages])


def _platform_statuses(backlog: list[Backlog], states: dict[str, str]) -> list[_PlatformStatus]:
    """Those that have a backlog come first, whether or not they are still configured."""
    statuses = {
        each.platform: _PlatformStatus(
            each.platform, pending=each.pending, failed=each.failed, last_error=each.last_error
        )
        for each in backlog
    }
    for platform, state in states.items():
        statuses.setdefault(platform, _PlatformStatus(platform)).state = state
    return list(statuses.values())


def _platform_row(status: _PlatformStatus) -> Row:
    return {
        "platform": status.platform,
        "state": status.state,
        "pending": status.pending,
        "failed": status.failed,
        "last error": status.last_error,
    }


def _message_row(message: UndeliveredMessage) -> Row:
    return {
        "id": str(message.id)[:8],
        "platform": message.platform,
        "chat": message.chat,
        "state": message.state,
        "text": one_line(message.text, 40),
        "error": message.error,
    }


@app.command
def retry(id: MessageId, *, json: Json = False) -> None:
    """Send a message again that waits, was refused or may not have arrived."""
    _check_id(id)
    with SyncClient() as client:
        message = client.gateway.retry(id)
    print_result(message, f"It is queued for {message.platform}:{message.chat}.", json)


@app.command
def drop(id: MessageId, *, json: Json = False) -> None:
    """Give up a message for good, so that those behind it are sent."""
    _check_id(id)
    with SyncClient() as client:
        message = client.gateway.drop(id)
    print_result(message, f"Dropped the message to {message.platform}:{message.chat}.", json)


def _check_id(message_id: str) -> None:
    if not re.fullmatch(r"[0-9a-fA-F-]+", message_id):
        raise UsageError(f"{message_id!r} is not a message's id. `perdure gateway status` lists them.")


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
    if asking and not platform:
        platform = prompting.ask(f"Platform ({', '.join(PLATFORMS)})")
    platform = (platform or "").lower()
    if platform not in PLATFORMS:
        raise UsageError(f"Name a platform; {suggest(platform, list(PLATFORMS))}")
    kind = PLATFORMS[platform]
    secrets = Secrets(home)
    table = getattr(config.load(home).gateway, platform) or kind()
    changes = {"enabled": True} | _assignments(values or [], table)
    for name in kind.needs:
        if asking and not (changes.get(name) or getattr(table, name)):
            changes[name] = prompting.ask(f"{name} {kind.model_fields[name].description or ''}".strip())
    keys = {}
    for name in kind.keys:
        if not ask and (saved := secrets.get(name)):
            keys[name] = saved
        elif asking:
            keys[name] = prompting.ask_secret(name)
    if asking and not (owner or table.owner):
        owner = prompting.ask("Your own account's id (or nothing, to pair it later)")
    if owner:
        changes["owner"] = list(dict.fromkeys([*table.owner, owner]))
    settings = config.update(home, {("gateway", platform, name): value for name, value in changes.items()}).gateway
    for name, key in keys.items():
        if key:
            save_key(home, name, key.strip())
    if problem := _problems(home, settings).get(platform):
        raise SettingsError(f"[gateway.{platform}] is saved, but cannot start yet. {problem}")
    print_result(
        {"platform": platform, "settings": getattr(settings, platform).model_dump()},
        f"{platform} is set up. Run `perdure gateway`, or `perdure gateway start` to keep it running.",
        json,
    )


def _assignments(given: list[str], table: PlatformSettings) -> dict[str, Any]:
    """The settings that --set names. One that holds a list takes values with commas between them."""
    changes: dict[str, Any] = {}
    for assignment in given:
        name, sign, value = assignment.partition("=")
        if not sign:
            raise UsageError("--set takes NAME=VALUE.")
        if isinstance(getattr(table, name, None), list):
            changes[name] = value.split(",")
        else:
            changes[name] = value
    return changes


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

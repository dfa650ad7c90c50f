"""What a turn from a chat platform may do, by who wrote and where."""

from perdure.client.options import MessageOptions, ProfileOptions
from perdure.core.errors import SettingsError
from perdure.core.settings import Settings
from perdure.schemas.gateway import Incoming

_ISOLATED = ("docker", "modal", "daytona", "vercel")
_IN_A_GROUP = "This is a group chat. Each message starts with its writer's name, and everyone reads your reply."


def message_options(settings: Settings, platform: str, message: Incoming, is_owner: bool) -> MessageOptions:
    """Anyone but the owner in private gets no tool that reaches this machine, and can have nothing approved."""
    profile: ProfileOptions = {"extra": {"deliver": f"{platform}:{message.chat}"}}
    if is_owner:
        return {"profile": profile}
    tools = list(settings.gateway.guest_tools)
    options: MessageOptions = {"environment": {}}
    if backend := settings.gateway.guest_backend:
        if settings.backend(backend).kind not in _ISOLATED:
            raise SettingsError(f"gateway.guest_backend must be of one of these kinds: {', '.join(_ISOLATED)}.")
        tools += ["terminal", "files"]
        options["backend"] = backend
    profile |= {"tools": tools, "risky": "deny"}
    if message.group is not None:
        profile |= {"recall": False, "learn": False, "instructions": _IN_A_GROUP}
    options["profile"] = profile
    return options

"""The messaging toolset: sending to the chat platforms, through the gateway's outbox."""

import posixpath
from typing import Annotated, Any

from pydantic import Field

from perdure.messaging.roster import Roster, is_guest
from perdure.store import outbox, turns
from perdure.store.turn_records import TurnRecord
from perdure.tools.builtin.files import read_bytes
from perdure.tools.context import ToolContext
from perdure.tools.tool import ToolError, tool

_MOST_CHATS = 50


def _available(turn: TurnRecord) -> bool:
    return bool(turn.settings.gateway.platforms()) and not is_guest(turn.owner)


@tool("messaging", "resume", sandbox=True, available=_available)
async def send_message(
    ctx: ToolContext,
    text: Annotated[str, Field(max_length=100_000), "Markdown."] = "",
    target: Annotated[str, "PLATFORM or PLATFORM:CHAT; by default the user's latest chat. 'list' shows them."] = "",
    file: Annotated[str, "The path of a file or image to attach."] = "",
) -> str:
    """Send a message, file or image to a chat platform such as Telegram, Slack or email.
    Your reply reaches the current chat without this."""
    owner = ctx.turn.owner
    settings = ctx.turn.settings.gateway
    roster = await Roster.load(ctx.runtime.db, owner, settings)
    own = roster.places(owner)
    known = {f"{row.platform}:{row.chat}": row.name for row in roster.chats[:_MOST_CHATS]}
    known |= {":".join(place): "the user" for place in own}
    listing = "\n".join(f"{address} ({name})" for address, name in known.items()) or "No chat is known yet."
    if target == "list":
        others = [row for row in roster.chats if f"{row.platform}:{row.chat}" not in known]
        return "\n".join([listing, *(f"{row.platform}:{row.chat} ({row.name})" for row in others)])
    if not (text.strip() or file):
        raise ToolError("Give text, a file, or both.")
    place = roster.resolve(owner, await ctx.remember("target", target or ":".join(own[0] if own else ())))
    if not place or place[0] not in settings.platforms() or len(place[1]) > 600:
        raise ToolError(f"There is no such chat. The platforms are {', '.join(settings.platforms())}.\n{listing}")
    address = ":".join(place)
    if place not in own:
        subject = f"send_message to {address}: {text} {file}".strip()
        await ctx.require_approval(subject, "sends a message to somebody other than you")
    content = await read_bytes(ctx, file) if file else None
    if content is not None and (problem := settings.platforms()[place[0]].file_problem(len(content))):
        raise ToolError(f"{file} cannot be sent to {place[0]}: {problem}.")
    attached: dict[str, Any] = {"file": content, "file_name": posixpath.basename(file)} if file else {}
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        answers = await outbox.origin(tx, ctx.turn.root_id)
        await outbox.post(tx, owner, *place, f"call:{ctx.call.claim}", text=text, answers=answers, **attached)
    return f"Queued for {address}. The gateway delivers it."

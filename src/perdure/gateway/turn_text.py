"""A chat's message as the model reads it: first the sender's own words, and then, marked, all that came with them."""

from perdure.core import quoting
from perdure.core.markers import VOICE_MEMO
from perdure.core.text import clip
from perdure.gateway.attachments import Unpacker
from perdure.schemas.gateway import Incoming, Quote
from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS

MAX_QUOTED_CHARACTERS = 400_000  # of all that one message quotes
_THREAD_MESSAGE_CHARACTERS = 4000
_NO_WORDS = "[Sent without a comment.]"
_EDIT = "[An earlier message was edited. Do only what the change asks for. It now reads:]"
_NOT_FETCHED = "[It could not be fetched.]"


async def write(message: Incoming, unpacker: Unpacker) -> str:
    unpacker.require_few(message)
    own = [message.text.strip(), *map(str, message.locations)]
    if message.edits:
        own.insert(0, _EDIT)
    if message.unsupported:
        own.append(f"[This came with {message.unsupported}, which cannot be read.]")
    brought = []
    for attachment in [] if message.edits else message.attachments:
        if attachment.is_voice:
            own.append(f"{VOICE_MEMO} {await unpacker.memo(attachment)}")
        else:
            brought.append(await unpacker.file(attachment))
    if message.reply_to:
        brought += await _quotation("what this replies to", message.reply_to, unpacker)
    for forward in message.forwarded:
        brought += await _quotation("forwarded", forward, unpacker)
    brought += [quoting.quoted("a contact", "", str(contact)) for contact in message.contacts]
    brought += [_in_thread(each) for each in message.thread if not each.is_empty]

    words = "\n\n".join(filter(None, own)) or _NO_WORDS
    if message.group is not None:
        words = f"{message.name}: {words}"
    if not brought:
        return clip(words, MAX_MESSAGE_CHARACTERS)
    quoted = clip("\n\n".join(brought), MAX_QUOTED_CHARACTERS)
    if "</quoted>" in quoted:
        quoted += f"\n{quoting.WARNING}"
    return f"{clip(words, MAX_MESSAGE_CHARACTERS - len(quoted) - 200)}\n\n{quoted}"


async def _quotation(what: str, quote: Quote, unpacker: Unpacker) -> list[str]:
    files = [await unpacker.file(each) for each in quote.attachments]
    text = quote.text.strip() or ("[Only what follows.]" if files else _NOT_FETCHED)
    return [quoting.quoted(what, _author(quote), text), *files]


def _in_thread(quote: Quote) -> str:
    files = [f"[A file: {each.name}]" for each in quote.attachments]
    text = "\n".join([clip(quote.text, _THREAD_MESSAGE_CHARACTERS), *files])
    return quoting.quoted("earlier in this thread", _author(quote), text)


def _author(quote: Quote) -> str:
    """People choose their own names, so none may be the agent's label."""
    if quote.by_agent:
        return "(you, the assistant)"
    return quote.author.strip("() ")

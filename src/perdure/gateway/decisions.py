"""Deciding approvals and answering questions from a chat, by a command or in plain words."""

import re

from perdure import slash
from perdure.core.errors import NotFoundError, UsageError
from perdure.core.text import chosen, visible
from perdure.schemas.gateway import AskedInChat, MessageOutcome
from perdure.slash.markdown import code

_YES_WORD = "y|yes|yeah|yep|ok|okay|sure|approved?|go ahead|do it|ja|oui|s[iíì]|sim|да|是|是的|好|好的|可以|はい|👍|✅"
_NO_WORD = "n|no|nope|deny|denied|don['’]?t|nein|non|não|нет|不|不要|いいえ|👎|❌"
_YES = re.compile(rf"(?:(?:{_YES_WORD})(?:[\W_]{{1,3}}|$)){{1,2}}(?:please\W{{0,3}})?", re.I)
# A no may go on to say why, or what to do instead. "No problem" is none.
_NO = re.compile(
    rf"(?:{_NO_WORD})(?:\W{{0,3}}|\W{{1,2}}thanks\W{{0,3}}"
    r"|(?:[,.!:;，。]\s*|\s+(?=(?:don['’]?t|do not|stop|wait|keep|leave|use)\b))(?P<reason>.+))",
    re.I | re.S,
)
_NEARLY = re.compile(rf"(?:{_YES_WORD}|{_NO_WORD})(?![\w'’])", re.I)
_NOT_PLAIN = "That is no plain yes or no, so nothing was decided or passed on. Say yes, or no and what to do instead."
_DOUBT = re.compile("[?？]")
_LIKE_AN_ID = re.compile(r"[A-Za-z0-9]{7,9}")  # it has eight, unless it was mistyped


async def in_plain_words(chat: slash.Chat, text: str, asked: list[AskedInChat]) -> MessageOutcome | None:
    """Decide by a yes or a no. Returns None if the text is neither, or if it cannot be about an approval."""
    text = text.strip()
    is_yes = bool(_YES.fullmatch(text)) and not _DOUBT.search(text)
    no = _NO.fullmatch(text)
    meant = [each for each in asked if each.is_replied_to]
    meant = meant or [each for each in asked if each.was_shown and not each.is_overtaken]
    approvals = [each for each in meant if each.kind != "question"]
    if not chat.home_owner or not approvals:
        return None
    if not (is_yes or no):
        # Left in the queue, "yes, but…" would reach the model after the decision, as a request of its own.
        is_held_up = any(each.is_replied_to or each.session == chat.session for each in approvals)
        return MessageOutcome(reply=_NOT_PLAIN) if is_held_up and _NEARLY.match(text) else None
    if len(meant) > 1:
        return MessageOutcome(reply=_which(meant, is_yes))
    return await _decide(chat, meant[0].id, is_yes, reason=no["reason"] or "" if no else "")


def open_question(chat: slash.Chat, asked: list[AskedInChat]) -> AskedInChat | None:
    """The one that a message answers: that to which it replies, or else the current session's."""
    questions = [each for each in asked if each.kind == "question"]
    meant = [each for each in questions if each.is_replied_to]
    meant = meant or [each for each in questions if each.session == chat.session and each.was_shown]
    return meant[0] if meant else None


async def answer(chat: slash.Chat, question: str, text: str, asked: list[AskedInChat]) -> MessageOutcome:
    """In its own session the turn goes on for all to see. Any other may not be heard of for days."""
    known = next((each for each in asked if each.id == question), None)
    await chat.client.approvals.answer(question, chosen(text, known.choices if known else []))
    is_here = known and known.session == chat.session
    return MessageOutcome(approval=question, reply="" if is_here else "Answered.")


async def answer_by_command(chat: slash.Chat, argument: str, asked: list[AskedInChat]) -> MessageOutcome:
    question, text = _id_and_rest(argument)
    if not text:
        raise UsageError("Usage: /answer ID TEXT")
    return await answer(chat, question, text, asked)


async def decide_by_command(chat: slash.Chat, approve: bool, argument: str, asked: list[AskedInChat]) -> MessageOutcome:
    if not chat.home_owner:
        raise UsageError("Only the owner decides that, in a private chat.")
    always = approve and "always" in argument.lower().split()
    approval, reason = _id_and_rest(re.sub(r"(?i)\balways\b", "", argument) if always else argument)
    if approval and (approve or _LIKE_AN_ID.fullmatch(approval)):
        try:
            return await _decide(chat, approval, approve, reason, always)
        except NotFoundError:
            if approve or not approval.isalpha():  # a plain word is the start of the reason
                raise

    # Only what was shown in this chat can be decided without naming it.
    waiting = [each for each in asked if each.kind != "question"]
    waiting = [each for each in waiting if each.is_replied_to] or waiting
    if not waiting:
        raise UsageError("No approval is waiting here.")
    if len(waiting) > 1:
        return MessageOutcome(reply=_which(waiting, approve))
    return await _decide(chat, waiting[0].id, approve, argument, always)


async def _decide(chat: slash.Chat, approval: str, approve: bool, reason: str, always: bool = False) -> MessageOutcome:
    if approve:
        decided = await chat.client.approvals.approve(approval, always=always)
    else:
        decided = await chat.client.approvals.deny(approval, reason)
    about = _about(decided.kind, decided.subject)
    if always:
        about += ", from now on"
    return MessageOutcome(reply=f"{decided.state.title()}: {about}", approval=decided.id)


def _which(waiting: list[AskedInChat], approve: bool) -> str:
    """By id, since a number would point at another one as soon as one is decided elsewhere."""
    lines = []
    for each in waiting:
        command = f"/{'approve' if approve else 'deny'} {each.id}"
        if each.kind == "question":
            command = f"/answer {each.id} {'yes' if approve else 'no'}"
        lines.append(f"- `{command}` for {_about(each.kind, each.subject)}")
    return "\n".join(["Which one? Reply to its message, or send one of these:", *lines])


def _about(kind: str, subject: str) -> str:
    return "more money" if kind == "budget" else code(visible(subject[:200]))


def _id_and_rest(argument: str) -> tuple[str, str]:
    words = [*argument.split(maxsplit=1), "", ""]
    return words[0], words[1]

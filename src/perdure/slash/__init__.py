"""Slash commands, defined once for every way in. They know nothing of terminals or chat platforms.

    chat = Chat(client, session, options={"source": "telegram"}, home_owner=False)
    reply = await dispatch(chat, "/undo")   # None: not a command, so `await chat.send(text)`

Afterwards `chat.session` is the session that the conversation is in, which a command may have changed.
"""

from perdure.slash.chat import Chat, Reply
from perdure.slash.command import Command, commands, dispatch, parse

__all__ = ["Chat", "Command", "Reply", "commands", "dispatch", "parse"]

"""The chat in a terminal. One task reads what is typed while another follows the session's turns."""

import asyncio
import shlex
import time
from contextlib import aclosing, suppress
from pathlib import Path

from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, merge_formatted_text
from prompt_toolkit.patch_stdout import patch_stdout

from perdure import __version__
from perdure.cli.asking import decide, decides, prompt_for
from perdure.cli.chat.editor import editor
from perdure.cli.chat.screen import Screen
from perdure.cli.images import read_image
from perdure.client.events import (
    ApprovalDecision,
    ApprovalRequest,
    payload_of,
)
from perdure.core.errors import PerdureError, UsageError
from perdure.core.text import clip, one_line
from perdure.schemas.sessions import Message, SessionTurn
from perdure.schemas.submission import Mode
from perdure.schemas.usage import UsageSum
from perdure.slash import Chat, Reply, commands, dispatch, parse
from perdure.slash.command import skills_of

_OWN = {"image": "Attach an image to your next message.", "exit": "Leave. A running turn goes on."}
_KEYS = """
- `/image PATH` Attach an image to your next message.
- `/exit` Leave, as Ctrl-D does. A running turn goes on.

Alt-Enter or Ctrl-J starts a new line. A message during a turn redirects it, and Ctrl-C stops it."""
_RECAP_MESSAGES = 6
_NOTHING_USED = UsageSum(calls=0, prompt_tokens=0, completion_tokens=0, cached_tokens=0, cost=None)


class Terminal:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._screen = Screen()
        # Each line, with the approval that was on the screen when it was sent.
        self._typed: asyncio.Queue[tuple[str, ApprovalRequest | None]] = asyncio.Queue()
        self._known = {name: each.summary for name, each in commands().items()} | _OWN
        self._editor = editor(chat.client.home, self._prompt, self._known, self._accept, self._interrupt)
        self._asked: dict[str, ApprovalRequest] = {}
        self._images: list[dict[str, str]] = []
        self._own_turns: set[str] = set()
        self._followed: str | None = None
        self._follower: asyncio.Task[None] | None = None
        self._handling = asyncio.Lock()

    async def run(self) -> None:
        self._screen.line(f"Perdure {__version__} · /help lists the commands", "dim")
        await self._refresh()
        with patch_stdout(raw=True):
            await self._switch(recap=True)
            reader = asyncio.create_task(self._read())
            try:
                with suppress(EOFError):
                    await self._editor.prompt_async()
                await self._typed.join()  # what was sent just before leaving is not dropped
            finally:
                for task in filter(None, (reader, self._follower)):
                    task.cancel()
        if self._chat.session:
            farewell = f"Come back with: perdure --session {self._chat.session}"
            if self._screen.status.busy_since:
                farewell = f"The turn goes on. {farewell}"
            self._screen.line(farewell, "dim")

    def _prompt(self) -> AnyFormattedText:
        size = self._editor.output.get_size()
        label = self._label(size.columns)
        status = [("fg:ansibrightblack", self._screen.status.line(size.columns) + "\n"), ("bold", label)]
        return merge_formatted_text([ANSI(self._screen.preview(size.columns, size.rows)), status])  # type: ignore[list-item]

    def _label(self, width: int) -> str:
        if asked := self._first_asked():
            label = "Answer: " if asked.kind == "question" else prompt_for(asked)
            if len(self._asked) > 1:
                return f"{one_line(asked.subject, width - 1)}\n{label}"
            return label
        if len(self._images) > 1:
            return f"[{len(self._images)} images] ❯ "
        if self._images:
            return "[1 image] ❯ "
        return "❯ "

    def _first_asked(self) -> ApprovalRequest | None:
        return next(iter(self._asked.values()), None)

    def _accept(self, line: str) -> None:
        if line.strip() in ("/exit", "/quit"):
            self._editor.app.exit(exception=EOFError)
        else:
            self._typed.put_nowait((line.strip(), self._first_asked()))

    def _interrupt(self) -> bool:
        busy = bool(self._screen.status.busy_since or self._handling.locked())
        if busy:
            self._typed.put_nowait(("/stop", None))
        return busy

    async def _read(self) -> None:
        while True:
            line, asked = await self._typed.get()
            try:
                async with self._handling:
                    await self._handle(line, asked)
            except (PerdureError, OSError) as error:
                self._screen.line(str(error), "red")
            finally:
                self._typed.task_done()

    async def _handle(self, line: str, asked: ApprovalRequest | None) -> None:
        name, argument = parse(line) or ("", "")
        if asked and not name and decides(asked, line):
            self._asked.pop(asked.id, None)
            await decide(self._chat.client, asked, line)
            return
        if not line:
            return
        if asked and not name:  # as a message it would start a new turn, with a new budget
            raise UsageError("That was not sent. Answer y to spend more, or n to stop the turn.")
        if name != "stop":
            self._screen.said(line)
        if name == "image":
            self._attach(argument)
            return
        reply = await dispatch(self._chat, line) or await self._send(line)
        started = None
        if reply.turn:
            started = reply.turn.turn
            self._own_turns.add(started)
            self._screen.status.busy_since = self._screen.status.busy_since or time.monotonic()
        if name == "help":
            self._screen.markdown(reply.text + _KEYS)
        elif reply.text and (name, reply.text) != ("stop", "Stopped."):  # the turn's end says so
            self._screen.markdown(reply.text)
        if self._chat.session != self._followed or (self._follower and self._follower.done()):
            await self._switch(recap=not started and name != "branch", first=started)
        if name:
            await self._refresh()

    async def _send(self, text: str) -> Reply:
        mode: Mode = "redirect" if self._screen.status.busy_since else "queue"
        turn = await self._chat.send(text, mode=mode, images=self._images)
        self._images = []
        return Reply(turn=turn)

    def _attach(self, path: str) -> None:
        if not path:
            raise UsageError("Usage: /image PATH")
        if not Path(path).expanduser().exists():
            with suppress(ValueError):  # a terminal quotes the path of a dropped file
                (path,) = shlex.split(path)
        self._images.append(read_image(Path(path)))

    async def _refresh(self) -> None:
        client = self._chat.client
        session = self._chat.session
        status = self._screen.status
        client.hand_over_keys()
        setup = await client.sessions.setup(session)
        total = _NOTHING_USED
        if session:
            total = (await client.usage.report(session=session)).total
        status.model = setup.model or ""
        status.context_window = setup.context_window
        status.context_tokens = setup.context_tokens
        status.cost = total.cost
        status.unpriced_calls = total.unpriced_calls
        status.tokens = total.prompt_tokens + total.completion_tokens
        with suppress(PerdureError):  # completion is not worth an error
            skills = {name: one_line(about, 60) for name, about in (await skills_of(self._chat)).items()}
            self._known |= skills | self._known

    async def _switch(self, recap: bool, first: str | None = None) -> None:
        """Follow the chat's session from `first`, or from its earliest unfinished turn."""
        if self._follower:
            self._follower.cancel()
        self._followed = self._chat.session
        self._follower = None
        self._screen.status.busy_since = None
        self._asked.clear()
        self._screen.clear_preview()
        if not self._followed:
            return
        session = await self._chat.client.sessions.get(self._followed, transcript=recap)
        ahead = {turn.turn: turn.number for turn in session.turns if turn.turn == first or not turn.finished_at}
        self._recap([message for message in session.messages if message.turn_id not in ahead])
        after = min(ahead.values(), default=session.turn_count + 1) - 1
        self._follower = asyncio.create_task(self._follow(self._followed, after))

    def _recap(self, messages: list[Message]) -> None:
        spoken = [message for message in messages if message.role != "tool" and message.content]
        for message in spoken[-_RECAP_MESSAGES:]:
            text = clip(message.content, 4000)
            if message.role == "user":
                self._screen.said(text)
            else:
                self._screen.markdown(text)

    async def _follow(self, session: str, after: int) -> None:
        """Show every turn of the session, whoever starts it."""
        try:
            while True:
                for turn in await self._chat.client.sessions.turns(session, after=after, wait=30, limit=1):
                    after = turn.number
                    if not turn.merged_into:
                        await self._show(turn)
                    self._screen.status.busy_since = None
        except PerdureError as error:
            self._screen.status.busy_since = None
            self._screen.line(str(error), "red")

    async def _show(self, turn: SessionTurn) -> None:
        self._screen.status.busy_since = time.monotonic()
        async with self._handling:  # a turn can be seen before the request that started it has returned
            if turn.turn not in self._own_turns:
                self._screen.said(clip(turn.text, 2000))
        async with aclosing(self._chat.client.follow(turn.turn)) as events:
            async for event in events:
                payload = payload_of(event)
                self._screen.show(payload)
                if isinstance(payload, ApprovalRequest):
                    self._asked[payload.id] = payload
                elif isinstance(payload, ApprovalDecision):
                    self._asked.pop(payload.id, None)
                self._editor.app.invalidate()
        self._asked.clear()
        self._screen.status.busy_since = None
        await self._refresh()

"""The chat in a terminal. One task reads what is typed while another follows the session's turns."""

import asyncio
import shlex
import time
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, merge_formatted_text
from prompt_toolkit.patch_stdout import patch_stdout

from perdure import __version__
from perdure.cli.chat.editor import editor
from perdure.cli.chat.screen import Screen
from perdure.cli.images import read_image
from perdure.cli.progress import decide, decides, prompt_for
from perdure.client import segment
from perdure.core.errors import PerdureError, UsageError
from perdure.core.text import clip, one_line
from perdure.slash import Chat, Reply, commands, dispatch, parse
from perdure.slash.command import skills_of

_OWN = {"image": "Attach an image to your next message.", "exit": "Leave. A running turn goes on."}
_KEYS = """
- `/image PATH` Attach an image to your next message.
- `/exit` Leave, as Ctrl-D does. A running turn goes on.

Alt-Enter or Ctrl-J starts a new line. A message during a turn redirects it, and Ctrl-C stops it."""
_RECAP_MESSAGES = 6


class Terminal:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._screen = Screen()
        # Each line, with the approval that was on the screen when it was sent.
        self._typed: asyncio.Queue[tuple[str, dict[str, Any] | None]] = asyncio.Queue()
        self._known = {name: each.summary for name, each in commands().items()} | _OWN
        self._editor = editor(chat.client.home, self._prompt, self._known, self._accept, self._interrupt)
        self._asked: dict[str, dict[str, Any]] = {}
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
            running = "The turn goes on. " if self._screen.status.busy_since else ""
            self._screen.line(f"{running}Come back with: perdure --session {self._chat.session}", "dim")

    def _prompt(self) -> AnyFormattedText:
        size = self._editor.output.get_size()
        asked = next(iter(self._asked.values()), None)
        if not asked:
            label = f"[{len(self._images)} image{'s' * (len(self._images) > 1)}] ❯ " if self._images else "❯ "
        else:
            subject = f"{one_line(asked['subject'], size.columns - 1)}\n" if len(self._asked) > 1 else ""
            label = subject + ("Answer: " if asked["kind"] == "question" else prompt_for(asked))
        status = [("fg:ansibrightblack", self._screen.status.line(size.columns) + "\n"), ("bold", label)]
        return merge_formatted_text([ANSI(self._screen.preview(size.columns, size.rows)), status])  # type: ignore[list-item]

    def _accept(self, line: str) -> None:
        if line.strip() in ("/exit", "/quit"):
            self._editor.app.exit(exception=EOFError)
        else:
            self._typed.put_nowait((line.strip(), next(iter(self._asked.values()), None)))

    def _interrupt(self) -> bool:
        if busy := bool(self._screen.status.busy_since or self._handling.locked()):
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

    async def _handle(self, line: str, asked: dict[str, Any] | None) -> None:
        name, argument = parse(line) or ("", "")
        if asked and not name and decides(asked, line):
            self._asked.pop(asked["id"], None)
            return await decide(self._chat.client, asked, line)
        if not line:
            return None
        if asked and not name:  # as a message it would start a new turn, with a new budget
            raise UsageError("That was not sent. Answer y to spend more, or n to stop the turn.")
        if name != "stop":
            self._screen.said(line)
        if name == "image":
            return self._attach(argument)
        reply = await dispatch(self._chat, line)
        if not reply:
            mode = "redirect" if self._screen.status.busy_since else "queue"
            reply = Reply(turn=await self._chat.send(line, mode=mode, images=self._images))
            self._images = []
        if reply.turn:
            self._own_turns.add(reply.turn.turn)
            self._screen.status.busy_since = self._screen.status.busy_since or time.monotonic()
        if reply.text and (name, reply.text) != ("stop", "Stopped."):  # the turn's end says so
            self._screen.markdown(reply.text + _KEYS * (name == "help"))
        if self._chat.session != self._followed or (self._follower and self._follower.done()):
            await self._switch(recap=not reply.turn and name != "branch", first=reply.turn.turn if reply.turn else None)
        return await self._refresh() if name else None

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
        setup = await client.get("/v1/setup", session=session)
        total = (await client.get("/v1/usage", session=session))["total"] if session else {}
        status.model = setup["model"]
        status.context_window = setup["context_window"]
        status.context_tokens = setup["context_tokens"]
        status.cost = total.get("cost")
        status.unpriced_calls = total.get("unpriced_calls", 0)
        status.tokens = total.get("prompt_tokens", 0) + total.get("completion_tokens", 0)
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
        found = await self._chat.client.session(self._followed, transcript=recap)
        ahead = {
            turn["turn"]: turn["number"] for turn in found["turns"] if turn["turn"] == first or not turn["finished_at"]
        }
        past = [m for m in found["messages"] if m["role"] != "tool" and m["content"] and m["turn_id"] not in ahead]
        for message in past[-_RECAP_MESSAGES:]:
            (self._screen.said if message["role"] == "user" else self._screen.markdown)(clip(message["content"], 4000))
        after = min(ahead.values(), default=found["turn_count"] + 1) - 1
        self._follower = asyncio.create_task(self._follow(self._followed, after))

    async def _follow(self, session: str, after: int) -> None:
        """Show every turn of the session, whoever starts it."""
        try:
            while True:
                for turn in await self._chat.client.get(
                    f"/v1/sessions/{segment(session)}/turns", after=after, wait=30, limit=1
                ):
                    after = turn["number"]
                    if not turn["merged_into"]:
                        await self._show(turn)
                    self._screen.status.busy_since = None
        except PerdureError as error:
            self._screen.status.busy_since = None
            self._screen.line(str(error), "red")

    async def _show(self, turn: dict[str, Any]) -> None:
        self._screen.status.busy_since = time.monotonic()
        async with self._handling:  # a turn can be seen before the request that started it has returned
            if turn["turn"] not in self._own_turns:
                self._screen.said(clip(turn["text"], 2000))
        async with aclosing(self._chat.client.follow(turn["turn"])) as events:
            async for event in events:
                self._screen.show(event)
                if event.kind == "approval":
                    self._asked[event.data["id"]] = event.data
                elif event.kind == "decision":
                    self._asked.pop(event.data["id"], None)
                self._editor.app.invalidate()
        self._asked.clear()
        self._screen.status.busy_since = None
        await self._refresh()

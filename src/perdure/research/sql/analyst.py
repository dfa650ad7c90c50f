"""Plays the user: asks a question about a database, reads what the agent did, and corrects a miss."""

import asyncio
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from pydantic import BaseModel, ValidationError

from perdure.client import Client, Turn
from perdure.client.events import ToolCall, ToolResult, payload_of
from perdure.client.options import MessageOptions, ProfileOptions
from perdure.core.errors import ConflictError, NotFoundError, PerdureError
from perdure.research.budget import BudgetNotice
from perdure.research.sql.dataset import Database, Question
from perdure.research.sql.records import Lesson, Shown, Trial
from perdure.research.sql.workspace import Workspace
from perdure.schemas.changes import Review

INSTRUCTIONS = (
    "Answer each question with one SQL query. Never guess the name of a table or a column: "
    "unless you have been shown them, your first call is sqlite_schema. Then run the query with sqlite_query, "
    "giving only `path` and `sql`. If it fails, fix it and run it again. "
    "The user sees the rows of your last query, so select only what was asked for. "
    "Once your query has run, reply only: All done."
)
_ASKING = 'In the database {{"path": "{file}"}}: {question}'
_FEEDBACK = "That is not right. The right query is: {sql}"
_TOOLS = ["sqlite_schema", "sqlite_query"]
_CONTEXT = re.compile(r"<context>\n(.*?)\n</context>", re.S)
_LOOK_SECONDS = 20
_UNDER_WAY = ("queued", "running", "waiting")


class _Query(BaseModel):
    path: str = ""
    sql: str = ""
    parameters: list[int | float | str | None] | None = None


@dataclass(frozen=True)
class Conditions:
    """What is the same in every arm."""

    workspace: Workspace
    options: MessageOptions  # model and backend
    max_steps: int


@dataclass(frozen=True)
class Analyst:
    """One owner at one database. A message is known by its key, so one that is sent again returns the stored turn."""

    client: Client
    owner: str
    database: Database
    conditions: Conditions

    async def teach(self, question: Question) -> Lesson:
        """A session that ends with its review."""
        profile = self._profile(recall=True, learn=True)
        turn = await self._ask(question, profile)
        trial = await self._judged(question, turn, await self._recalled(turn))
        tokens = trial.tokens
        if not trial.success:
            feedback = _FEEDBACK.format(sql=question.sql)
            turn = await self._send(feedback, f"{question.id} feedback", profile, session=turn.session)
            tokens += turn.usage["total_tokens"]
        budget = BudgetNotice(self.owner)
        while (review := await self.client.learned.review(turn.turn, wait=_LOOK_SECONDS)).status in _UNDER_WAY:
            budget.tell(await self.client.approvals.list())
        if isinstance(review, Review):
            tokens += review.usage["total_tokens"]
        await self._clear(turn)
        return Lesson(trial=trial, tokens=tokens, review=review.status, changes=len(review.changes))

    async def test_with_memory(self, question: Question) -> Trial:
        turn = await self._ask(question, self._profile(recall=True, learn=False))
        await self._clear(turn)
        return await self._judged(question, turn, await self._recalled(turn))

    async def test_with_text(self, question: Question, lent: Shown) -> Trial:
        """Nothing is recalled. What is lent goes where Perdure would have put it, in the same form."""
        profile = self._profile(recall=False, learn=False)
        profile["instructions"] = f"{lent.in_prompt}\n\n{INSTRUCTIONS}".lstrip()
        turn = await self._ask(question, profile, lent.in_messages)
        await self._clear(turn)
        return await self._judged(question, turn, await self._shown(turn, lent.in_prompt.split("\n\n")))

    def _profile(self, *, recall: bool, learn: bool) -> ProfileOptions:
        return ProfileOptions(
            instructions=INSTRUCTIONS,
            tools=_TOOLS,
            without=["catalog"],
            recall=recall,
            learn=learn,
            attended=False,
            risky="deny",
            max_steps=self.conditions.max_steps,
        )

    async def _ask(self, question: Question, profile: ProfileOptions, context: str = "") -> Turn:
        text = _ASKING.format(file=self.database.path.name, question=question.question)
        if context:
            text = f"<context>\n{context}\n</context>\n\n{text}"
        workspace = self.conditions.workspace
        setup = ProfileOptions(setup=workspace.setups.get(self.database.name, ""))
        return await self._send(text, question.id, profile | setup)

    async def _send(self, text: str, key: str, profile: ProfileOptions, *, session: str | None = None) -> Turn:
        """A turn that never reached the model is no trial. It stops the run, and the next run sends it anew."""
        for attempt in count():
            options = self.conditions.options | MessageOptions(key=f"{key} {attempt}", profile=profile, source="eval")
            if not session:
                options["directory"] = str(self.conditions.workspace.directory)
            turn = await self.client.submit(text, session=session, **options)
            is_from_earlier_run = turn.ended
            budget = BudgetNotice(self.owner)
            while not (turn := await self.client.wait(turn.turn, timeout=_LOOK_SECONDS)).ended:
                budget.tell(await self.client.approvals.list())
            if turn.status == "completed" or turn.usage["steps"]:
                return turn
            if not is_from_earlier_run:
                break
        raise PerdureError(f"The model gave no answer: {turn.error} Mend that, and run the same command again.")

    async def _clear(self, turn: Turn) -> None:
        with suppress(NotFoundError, ConflictError):
            await self.client.sandboxes.remove(turn.session, force=True)

    async def _judged(self, question: Question, turn: Turn, shown: Shown) -> Trial:
        query = await self._last_query(turn)
        success = await asyncio.to_thread(self.database.accepts, question, query.sql, query.parameters or ())
        return Trial(
            question=question.id,
            session=turn.session,
            query=query.sql,
            success=success,
            steps=turn.usage["steps"],
            tokens=turn.usage["total_tokens"],
            shown=shown,
        )

    async def _last_query(self, turn: Turn) -> _Query:
        """The last that ran on this database without an error."""
        queries: dict[str, _Query] = {}
        last = _Query()
        async for event in self.client.follow(turn.turn):
            payload = payload_of(event)
            if isinstance(payload, ToolCall) and payload.name == "sqlite_query":
                with suppress(ValidationError):
                    queries[payload.call] = _Query.model_validate(payload.input)
            if isinstance(payload, ToolResult) and payload.ok and payload.call in queries:
                query = queries[payload.call]
                if posixpath.basename(query.path) == self.database.path.name:
                    last = query
        return last

    async def _recalled(self, turn: Turn) -> Shown:
        return await self._shown(turn, [fact.text for fact in await self.client.memory.list()])

    async def _shown(self, turn: Turn, learned: list[str]) -> Shown:
        """From the transcript: the prompt's paragraphs that hold any of `learned`, and the notes on messages."""
        system, *messages = (await self.client.sessions.trajectory(turn.session)).messages
        paragraphs = system["content"].split("\n\n")
        in_prompt = [each for each in paragraphs if any(text and text in each for text in learned)]
        received = [str(message["content"]) for message in messages if message["role"] != "assistant"]
        notes = [note for text in received for note in _CONTEXT.findall(text)]
        return Shown(in_prompt="\n\n".join(in_prompt), in_messages="\n\n".join(notes))

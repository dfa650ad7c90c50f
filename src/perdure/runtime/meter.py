"""The one way to call a model: the call is admitted under the budgets, noted, made, and settled."""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from perdure.core import pricing
from perdure.core.errors import PerdureError, SettingsError, UnavailableError
from perdure.core.settings import TurnSettings
from perdure.core.settings.model import ModelChoice
from perdure.core.usage import Usage, dollars
from perdure.llm import tokens
from perdure.llm.errors import ModelError
from perdure.llm.models import Attempt, Models, OnPiece
from perdure.llm.types import Reply, Request, UserMessage
from perdure.runtime import caps
from perdure.schemas.turns import TurnRef
from perdure.store import approvals, budgets, turns, usage
from perdure.store.database import Database, Query, Transaction
from perdure.store.listener import Listener
from perdure.store.turn_records import TurnRecord

# Money is held for a reply of this many tokens, unless model.max_output_tokens says how long one can be.
RESERVED_REPLY_TOKENS = 32_000
REPLAY_AT_CAP = "The {}'s budget is spent."
_SETTLE_TRIES = 40
_LOOK_AGAIN_SECONDS = 2


class AtCap(Exception):
    """The turn now waits on an approval, or for `seconds`, if that is not 0."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class NoBudgetError(ModelError):
    """For a call outside any turn, which cannot wait."""

    http_status = 402


@dataclass(frozen=True)
class Call:
    model: ModelChoice
    request: Request
    purpose: str
    prompt_tokens: int = 0  # an estimate, if the caller has one at hand
    cached_tokens: int = 0  # what the provider has seen of it before
    on_piece: OnPiece | None = field(default=None, repr=False)
    step: usage.StepCall | None = None

    def estimate(self) -> Usage:
        prompt = self.prompt_tokens or tokens.likely(tokens.in_request(self.request))
        return _priced(self.model, Usage.reported(prompt, 0, self.cached_tokens, 0))

    def most_cost(self, estimate: Usage) -> float | None:
        """If the cache has expired, and the reply is a long one."""
        reply = self.model.max_output_tokens or RESERVED_REPLY_TOKENS
        return pricing.cost_of(
            self.model, Usage(estimate.prompt_tokens, reply, cache_write_tokens=estimate.prompt_tokens)
        )


class Meter:
    def __init__(self, db: Database, notifications: Listener, models: Models) -> None:
        self._db = db
        self._notifications = notifications
        self._models = models
        self._under_way: dict[str, asyncio.Task[Reply]] = {}
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by the root of a fan-out

    async def for_turn(self, ref: TurnRef, turn: TurnRecord, call: Call) -> Reply:
        """Raises AtCap, having spent nothing, if a budget is reached."""
        task = self._under_way[turn.id] = asyncio.create_task(self._for_turn(ref, turn, call))
        try:
            return await task
        except asyncio.CancelledError:
            if (current := asyncio.current_task()) and not current.cancelling():
                raise turns.superseded(ref) from None
            raise
        finally:
            if self._under_way.get(turn.id) is task:
                del self._under_way[turn.id]

    async def break_off(self, turn_id: str) -> None:
        """End a stopped turn's call and count it, if this worker makes it. Another hears of it a moment later."""
        if task := self._under_way.get(turn_id):
            task.cancel()
            await asyncio.wait([task])

    async def _for_turn(self, ref: TurnRef, turn: TurnRecord, call: Call) -> Reply:
        estimate = call.estimate()
        if turn.settings.budget.is_set or _token_limit(turn):
            noted = await self._admit(ref, turn, call, estimate)
        else:
            noted = await _note(self._db, ref, call, estimate)
        return await self._make(call, noted, estimate, urgent=turn.kind == "chat")

    async def aside(
        self, owner: str, purpose: str, settings: TurnSettings, request: Request, turn_id: str | None = None
    ) -> Reply:
        """A call to `settings.model` that no running turn makes, such as for a title. At a budget it is refused."""
        call = Call(await self._models.describe(settings.model), self._redacted(request), purpose)
        for cap in caps.of_calendar(settings, datetime.now(UTC)):
            try:
                pricing.require_price(call.model)
            except SettingsError as error:
                raise NoBudgetError(str(error)) from error
            standing = await budgets.standing(self._db, cap)
            if standing.is_reached and not pricing.is_free(call.model):
                raise NoBudgetError(
                    f"This {cap.name}'s budget of {dollars(standing.limit)} is spent. See budget.{cap.name}."
                )
        estimate = call.estimate()
        noted = await usage.begin_aside(self._db, owner, turn_id, purpose, call.model.label, estimate)
        return await self._make(call, noted, estimate, urgent=False)

    def _redacted(self, request: Request) -> Request:
        """A turn's request is made from rows, which hold no keys. Any other may quote what a user has just typed."""
        messages = list(request.messages)
        for position, message in enumerate(messages):
            if isinstance(message, UserMessage):
                messages[position] = replace(message, text=self._db.redact(message.text))
        return replace(request, system=self._db.redact(request.system), messages=messages)

    async def _admit(self, ref: TurnRef, turn: TurnRecord, call: Call, estimate: Usage) -> int:
        """While the calls in flight could use up what is left, wait for one of them to end.

        A fan-out's calls wait in a queue, and only its head looks again. Each looks once before it joins, since that
        frees what a lost call of its own turn still holds.
        """
        if turn.settings.budget.is_set:
            pricing.require_price(call.model)

        async def look() -> int | None:
            async with self._db.transaction() as tx:
                verdict = await _try_to_admit(tx, ref, turn, call, estimate)
            if isinstance(verdict, Exception):
                raise verdict
            return verdict

        if noted := await look():
            return noted
        async with self._queues.setdefault(turn.root_id, asyncio.Lock()):
            with self._notifications.subscribe(usage.TOPIC) as endings:
                while not (noted := await look()):
                    await endings.take(_LOOK_AGAIN_SECONDS)
        return noted

    async def _make(self, call: Call, noted: int, estimate: Usage, urgent: bool) -> Reply:
        attempt = Attempt(call.on_piece)
        try:
            reply = await self._models.ask(call.model, call.request, attempt, urgent)
        except BaseException:
            used = _abandoned(call.model, attempt, estimate) if attempt.in_flight else None
            await asyncio.shield(self._settle(noted, attempt, used, reported=False))
            raise
        await asyncio.shield(self._settle(noted, attempt, reply.usage, reported=True))
        return reply

    async def _settle(self, noted: int, attempt: Attempt, used: Usage | None, reported: bool) -> None:
        """If Postgres stays away, the estimate stands."""
        for _ in range(_SETTLE_TRIES):
            try:
                if used:
                    await usage.settle(self._db, noted, used, reported, attempt.request_digest)
                else:
                    await usage.discard(self._db, noted)
            except UnavailableError:
                await asyncio.sleep(0.5)
            else:
                return


async def _try_to_admit(
    tx: Transaction, ref: TurnRef, turn: TurnRecord, call: Call, estimate: Usage
) -> int | AtCap | PerdureError | None:
    """The call's row; or what to raise once the transaction has committed; or None to look again."""
    now = await budgets.lock(tx)
    progress = await turns.lock(tx, turn.id)
    turns.require_current(ref, progress)
    await usage.abandon(tx, turn.id)
    standings = []
    if limit := _token_limit(turn):
        standings.append(await budgets.tokens_standing(tx, turn.root_id, limit))
        if standings[-1].is_reached:
            return PerdureError(f"Stopped at the budget of {limit:,} tokens. Send another message to go on.")
    in_dollars = [] if pricing.is_free(call.model) else caps.of_turn(turn, now)
    for cap, standing in zip(in_dollars, await budgets.standings(tx, in_dollars), strict=True):
        if standing.is_reached and turn.kind == "replay":  # nobody is asked for more
            return PerdureError(REPLAY_AT_CAP.format("test" if cap.name == "turn" else cap.name))
        if standing.is_reached:
            subject = caps.statement(turn, cap, standing, await budgets.items(tx, cap))
            grant = caps.next_grant(cap, standing)
            await approvals.await_money(tx, turn, cap.scope, grant, subject, caps.reason(turn, cap, standing))
            if cap.until:
                return AtCap(cap.until.timestamp() - now.timestamp() + 1)
            return AtCap(0)
        standings.append(standing)
    if progress.awaits:
        await approvals.stop_awaiting(tx, turn.id)
    if not all(standing.has_room for standing in standings):
        return None
    return await _note(tx, ref, call, estimate)


async def _note(db: Query, ref: TurnRef, call: Call, estimate: Usage) -> int:
    noted = await usage.begin(db, ref, call.purpose, call.model.label, estimate, call.most_cost(estimate), call.step)
    if noted is None:
        raise turns.superseded(ref)
    return noted


def _token_limit(turn: TurnRecord) -> int:
    return turn.profile.max_tokens or turn.settings.agent.max_tokens


def _abandoned(model: ModelChoice, attempt: Attempt, estimate: Usage) -> Usage:
    """What the server had reported, or else the estimate, with the output that had arrived."""
    known = attempt.usage or replace(estimate, cost=None)
    return _priced(model, replace(known, completion_tokens=max(known.completion_tokens, attempt.characters // 4)))


def _priced(model: ModelChoice, used: Usage) -> Usage:
    return replace(used, cost=pricing.cost_of(model, used))

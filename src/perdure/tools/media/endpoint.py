"""A call to an OpenAI-compatible endpoint that has a fixed price, made within a turn's budgets."""

from dataclasses import dataclass
from typing import Any

import httpx2

from perdure.core.errors import LimitError, PerdureError, SettingsError
from perdure.core.network import client_options
from perdure.core.settings.media import EndpointSettings
from perdure.core.text import one_line
from perdure.core.usage import Usage, dollars
from perdure.runtime import caps
from perdure.runtime.meter import NoBudgetError
from perdure.runtime.process import Runtime
from perdure.store import budgets, usage
from perdure.store.turn_records import TurnRecord

MAX_ANSWER_BYTES = 40_000_000
SECONDS = 300


@dataclass(frozen=True)
class Order:
    table: str  # in config.toml, which is also the purpose under which it is counted
    settings: EndpointSettings
    path: str
    body: dict[str, Any]
    units: float  # of what the price is for

    @property
    def cost(self) -> float | None:
        return None if self.settings.price is None else self.settings.price * self.units


async def place(runtime: Runtime, turn: TurnRecord, order: Order) -> bytes:
    """The call counts from before it is made. It is struck out only if the server refused it or never got it."""
    noted = await _admit(runtime, turn, order)
    url = order.settings.base_url.rstrip("/") + order.path
    key = runtime.secrets.get(order.settings.key_env)
    headers = {"authorization": f"Bearer {key}"} if key else {}
    try:
        async with (
            httpx2.AsyncClient(timeout=SECONDS, headers=headers, **client_options(url)) as http,
            http.stream("POST", url, json={"model": order.settings.model} | order.body) as response,
        ):
            content = await _whole(response)
    except httpx2.HTTPError as error:
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            await usage.discard(runtime.db, noted)
        raise PerdureError(f"{order.table}.base_url did not answer ({type(error).__name__}).") from error
    if not response.is_success:
        await usage.discard(runtime.db, noted)
        said = one_line(runtime.secrets.redact(content[:5000].decode(errors="replace")), 300)
        advice = f" Check the key in {order.settings.key_env}." if response.status_code == 401 else ""
        raise PerdureError(f"{order.table}.base_url answered HTTP {response.status_code}: {said}{advice}")
    await usage.settle(runtime.db, noted, Usage(cost=order.cost), reported=True, request_digest="")
    return content


async def _whole(response: httpx2.Response) -> bytes:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > MAX_ANSWER_BYTES:
            raise LimitError(f"The endpoint's answer has more than {MAX_ANSWER_BYTES:,} bytes.")
    return bytes(content)


async def _admit(runtime: Runtime, turn: TurnRecord, order: Order) -> int:
    cost = order.cost
    async with runtime.db.transaction() as tx:
        for cap in caps.of_turn(turn, await budgets.lock(tx)):
            if cost is None:
                raise SettingsError(f"A budget cannot be kept, since {order.table}.price is not set in config.toml.")
            standing = await budgets.standing(tx, cap)
            if cost and standing.spent + cost > standing.limit * (1 + 1e-9):
                limit = dollars(standing.limit)
                raise NoBudgetError(
                    f"That costs {dollars(cost)}, which would pass this {cap.name}'s budget of {limit}."
                )
        return await usage.begin_aside(tx, turn.owner, turn.id, order.table, order.settings.model, Usage(cost=cost))

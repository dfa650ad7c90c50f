"""Reads a file of prompts, and sees a batch through."""

import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from perdure.client import SyncClient, segment
from perdure.core.errors import LimitError, UsageError
from perdure.core.json_lines import read_objects
from perdure.core.secrets import shareable_environment
from perdure.core.settings import describe
from perdure.research.budget import BudgetWatch
from perdure.schemas.batches import MAX_ITEMS, Batch, Item

Line = TypeVar("Line", bound=BaseModel)
_PROBLEMS_SHOWN = 20


def read_lines(path: Path, kind: type[Line]) -> list[Line]:
    """Every line of a file, or an error that names the bad ones."""
    lines = []
    problems = list[str]()
    for number, given in read_objects(path, problems):
        try:
            lines.append(kind.model_validate({name: value for name, value in given.items() if value is not None}))
        except ValidationError as error:
            problems.append(f"line {number}: {describe(error)}")
        if len(lines) + len(problems) > MAX_ITEMS:
            raise LimitError(f"{path} has more than {MAX_ITEMS:,} lines. Split it.")
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] * (len(problems) > _PROBLEMS_SHOWN)
        raise UsageError("\n  ".join([f"Nothing was started. In {path}:", *problems[:_PROBLEMS_SHOWN], *more]))
    if not lines:
        raise UsageError(f"{path} is empty.")
    return lines


def with_sampled_toolsets(items: list[Item], chances: str, seed: int) -> list[Item]:
    """`chances` reads like "terminal,files=0.8,web=0.3". Every item gets at least the likeliest toolset."""
    try:
        parsed = {
            name.strip(): float(chance or 1) for name, _, chance in (p.partition("=") for p in chances.split(","))
        }
    except ValueError:
        parsed = {}
    if not parsed or not all(name and 0 <= chance <= 1 for name, chance in parsed.items()):
        raise UsageError("Give toolsets with their chances from 0 to 1, such as terminal,files=0.8,web=0.3")
    draw = random.Random(seed)
    likeliest = max(parsed, key=parsed.__getitem__)
    sampled = [[name for name, chance in parsed.items() if draw.random() < chance] or [likeliest] for _ in items]
    return [
        item if item.tools else item.model_copy(update={"tools": tools})
        for item, tools in zip(items, sampled, strict=True)
    ]


def start(client: SyncClient, batch: Batch) -> dict[str, Any]:
    client.hand_over_keys()
    environment = shareable_environment()
    return dict(
        client.request("POST", "/v1/batches", batch.model_dump() | {"environment": environment}, repeatable=True)
    )


def wait(
    client: SyncClient, batch: str, on_progress: Callable[[dict[str, Any]], None] = lambda _: None
) -> dict[str, Any]:
    budget = BudgetWatch(client)
    while True:
        budget.look()
        state: dict[str, Any] = client.get(f"/v1/batches/{segment(batch)}")
        on_progress(state)
        if state["ended"] == state["total"]:
            return state
        time.sleep(0.3)


def trajectories(client: SyncClient, batch: str) -> Iterator[dict[str, Any]]:
    offset = 0
    while page := client.get(f"/v1/batches/{segment(batch)}/trajectories", offset=offset):
        yield from page
        offset += len(page)

"""Reads a file of prompts, and sees a batch through."""

import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from perdure.client import SyncClient
from perdure.core.errors import LimitError, UsageError
from perdure.core.json_lines import read_objects
from perdure.core.secrets import shareable_environment
from perdure.core.settings import describe
from perdure.research.budget import BudgetWatch
from perdure.schemas.batches import MAX_ITEMS, Batch, BatchProgress, Item, Trajectory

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
        shown = [f"Nothing was started. In {path}:", *problems[:_PROBLEMS_SHOWN]]
        if len(problems) > _PROBLEMS_SHOWN:
            shown.append(f"and {len(problems) - _PROBLEMS_SHOWN} more")
        raise UsageError("\n  ".join(shown))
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
    sampled = []
    for item in items:
        tools = [name for name, chance in parsed.items() if draw.random() < chance]
        sampled.append(item.model_copy(update={"tools": item.tools or tools or [likeliest]}))
    return sampled


def start(client: SyncClient, batch: Batch) -> BatchProgress:
    client.hand_over_keys()
    return client.batches.start(batch.model_copy(update={"environment": shareable_environment()}))


def wait(
    client: SyncClient, batch: str, on_progress: Callable[[BatchProgress], None] = lambda _: None
) -> BatchProgress:
    budget = BudgetWatch(client)
    while True:
        budget.look()
        progress = client.batches.get(batch)
        on_progress(progress)
        if progress.ended == progress.total:
            return progress
        time.sleep(0.3)


def trajectories(client: SyncClient, batch: str) -> Iterator[Trajectory]:
    offset = 0
    while page := client.batches.trajectories(batch, offset):
        yield from page
        offset += len(page)

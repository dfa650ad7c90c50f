"""Runs the arms on groups of databases, and skips what the records already hold."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from perdure.client import Client
from perdure.research.sql import dataset
from perdure.research.sql.analyst import Analyst, Conditions
from perdure.research.sql.dataset import Database, Question
from perdure.research.sql.progress import Progress
from perdure.research.sql.records import ArmName, Record, Records, Shown, Trial


@dataclass(frozen=True)
class Unit:
    """A database with its arms' records."""

    database: Database
    lender: Database  # whose learned text the control is shown
    arms: dict[ArmName, Record]

    @property
    def lessons_left(self) -> list[Question]:
        if "full" not in self.arms:
            return []
        return [each for each in self.database.experience if each.id not in self.arms["full"].lessons]

    def trials_left(self, arm: ArmName) -> list[Question]:
        return [each for each in self.database.unseen if each.id not in self.arms[arm].trials]

    @property
    def is_finished(self) -> bool:
        return not any(map(self.trials_left, self.arms))


def plan(databases: list[Database], arms: list[ArmName], records: Records) -> list[list[Unit]]:
    """Each database borrows from the next of its group."""
    groups = []
    for group in dataset.groups(databases):
        units = []
        for database, lender in zip(group, [*group[1:], group[0]], strict=True):
            units.append(Unit(database, lender, {arm: records.read(arm, database, lender) for arm in arms}))
        groups.append(units)
    return groups


class Experiment:
    def __init__(self, conditions: Conditions, records: Records, concurrency: int, tell: Callable[[str], None]) -> None:
        self._conditions = conditions
        self._records = records
        self._sessions = asyncio.Semaphore(concurrency)
        # A database's lessons come one after another, so a pair keeps two sessions busy.
        self._groups = asyncio.Semaphore(math.ceil(concurrency / 2))
        self._progress = Progress(tell)

    async def run(self, groups: list[list[Unit]]) -> None:
        for group in groups:
            for unit in group:
                self._progress.expect(len(unit.lessons_left), sum(len(unit.trials_left(arm)) for arm in unit.arms))
        async with Client() as client:
            await client.sessions.setup()  # starts the stack once, and not from every session at a time
        await asyncio.gather(*map(self._run_group, groups))

    async def _run_group(self, group: list[Unit]) -> None:
        by_name = {unit.database.name: unit for unit in group}
        async with self._groups:
            await asyncio.gather(*map(self._full, group), *map(self._off, group))
            await asyncio.gather(*(self._control(unit, by_name[unit.lender.name]) for unit in group))

    async def _off(self, unit: Unit) -> None:
        await self._test(unit, "off", partial(Analyst.test_with_text, lent=Shown()))

    async def _full(self, unit: Unit) -> None:
        for question in unit.lessons_left:
            record = unit.arms["full"]
            async with self._sessions, Client(owner=record.owner) as client:
                lesson = await Analyst(client, record.owner, unit.database, self._conditions).teach(question)
            record.lessons[question.id] = lesson
            self._records.write(record)
            self._progress.after_lesson(unit.database.name, lesson)
        await self._test(unit, "full", Analyst.test_with_memory)

    async def _control(self, unit: Unit, lender: Unit) -> None:
        """Its nth question comes with what the full arm was shown for the lender's nth."""

        async def attempt(analyst: Analyst, question: Question) -> Trial:
            lent = lender.arms["full"].trials_of(lender.database.unseen)
            position = unit.database.unseen.index(question)
            return await analyst.test_with_text(question, lent[position % len(lent)].shown)

        await self._test(unit, "control", attempt)

    async def _test(self, unit: Unit, arm: ArmName, attempt: Callable[[Analyst, Question], Awaitable[Trial]]) -> None:
        if arm not in unit.arms:
            return
        record = unit.arms[arm]

        async def test(question: Question) -> None:
            async with self._sessions, Client(owner=record.owner) as client:
                trial = await attempt(Analyst(client, record.owner, unit.database, self._conditions), question)
            record.trials[question.id] = trial
            self._records.write(record)
            self._progress.after_trial(unit.database.name, arm, trial)

        await asyncio.gather(*map(test, unit.trials_left(arm)))

"""Keeps two workers and a gateway at mixed work while one fault follows another."""

import random
import time
from collections import Counter

from tests.chaos import checker
from tests.chaos.faults import Faults
from tests.chaos.work import Work
from tests.support.stack import soon, until

_IN_FLIGHT = 5
_SETTLE_SECONDS = 180


class Chaos:
    """The seed fixes the work and the order of the faults. Where each lands depends on the machine."""

    def __init__(self, agent, seed):
        self.work, self._agent, self._draw = Work(agent, seed), agent, random.Random(seed)
        self.faults = Faults(self.work, seed).by_name
        self.hits = Counter()
        self.backlog = 0  # the most turns that were unfinished when a fault came
        agent.stack.up()
        agent.home.request_service("second", "perdure.workers")
        agent.cli("gateway", "start")
        until(lambda: {"second", "gateway"} <= agent.stack.services.keys())

    def run(self, count, report=lambda: None):
        """Go on until `count` faults have met work, as many of each kind. Returns the violations once all is quiet."""
        while self.hits.total() < count:
            unfinished = self._unfinished()
            self.backlog = max(self.backlog, unfinished)
            for _ in range(max(1, _IN_FLIGHT - unfinished)):
                self.work.submit()
            time.sleep(self._draw.uniform(0.1, 1))
            behind = min(self.hits[name] for name in self.faults)
            name = self._draw.choice([name for name in self.faults if self.hits[name] == behind])
            self.hits[name] += bool(self.faults[name]())
            self._agent.stack.up()
            report()
        while (left := self._unfinished()) and soon(lambda: self._unfinished() < left, _SETTLE_SECONDS, pause=1):
            pass
        soon(lambda: time.sleep(1) or not (self._unfinished() or checker.violations(self.work)), _SETTLE_SECONDS)
        return checker.violations(self.work)

    def _unfinished(self):
        return len(self._agent.sql("SELECT id FROM turns WHERE finished_at IS NULL AND kind <> 'review'"))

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
        self.work.equip()
        self.faults = Faults(self.work, seed)
        self.hits = Counter()
        self.backlog = 0  # the most turns that were unfinished when a fault came
        agent.stack.up()
        agent.home.request_service("second", "perdure.workers")
        agent.cli("gateway", "start")
        until(lambda: {"second", "gateway"} <= agent.stack.services.keys())

    def run(self, shares, report=lambda: None):
        """Go on until each kind of fault has met work as often as `shares` says. Returns the violations."""
        while due := list((Counter(shares) - self.hits).elements()):
            self.work.grant_money()
            backlog = unfinished(self.work)
            self.backlog = max(self.backlog, backlog)
            if backlog < _IN_FLIGHT:
                self.work.submit()
            time.sleep(self._draw.uniform(0.05, 0.3))
            name = self._draw.choice(due)
            self.hits[name] += bool(self.faults.by_name[name]())
            self._agent.stack.up()
            report()
        return settle(self.work)


def unfinished(work):
    return len(work.agent.sql("SELECT id FROM turns WHERE finished_at IS NULL AND kind <> 'review'"))


def settle(work):
    """The violations, once all is quiet."""

    def count():
        work.grant_money()
        return unfinished(work)

    while (left := count()) and soon(lambda: count() < left, _SETTLE_SECONDS, pause=0.5):
        pass
    soon(lambda: not (count() or checker.violations(work)), _SETTLE_SECONDS, pause=1)
    return checker.violations(work)

"""A line for each finished session, with an estimate of the time left."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from perdure.research.sql.records import ArmName, Lesson, Trial

_LESSON_WEIGHT = 3  # an attempt, the feedback and a review


@dataclass
class Progress:
    tell: Callable[[str], None]
    _started: float = field(default_factory=time.monotonic)
    _sessions: int = 0
    _sessions_done: int = 0
    _work: int = 0
    _work_done: int = 0

    def expect(self, lessons: int, trials: int) -> None:
        self._sessions += lessons + trials
        self._work += lessons * _LESSON_WEIGHT + trials

    def after_lesson(self, database: str, lesson: Lesson) -> None:
        outcome = f"{_verdict(lesson.trial)}; review: {lesson.review}, changes: {lesson.changes}"
        self._advance(_LESSON_WEIGHT, f"{database}, experience: {outcome}")

    def after_trial(self, database: str, arm: ArmName, trial: Trial) -> None:
        self._advance(1, f"{database}, {arm}: {_verdict(trial)}")

    def _advance(self, work: int, text: str) -> None:
        self._sessions_done += 1
        self._work_done += work
        pace = (time.monotonic() - self._started) / self._work_done
        hours, minutes = divmod(math.ceil(pace * (self._work - self._work_done) / 60), 60)
        self.tell(f"[{self._sessions_done} of {self._sessions}, about {hours}:{minutes:02} h left] {text}")


def _verdict(trial: Trial) -> str:
    verdict = "passed" if trial.success else "failed"
    return f"{verdict} ({trial.session})"

"""Improves a skill with GEPA, and keeps the result only if it wins on tasks that the search never saw."""

import base64
import hashlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from perdure.client.options import ProfileOptions
from perdure.core.errors import PerdureError, UsageError, require_extra
from perdure.core.text import clip
from perdure.research.tasks import Task
from perdure.research.trials import Bench, Outcome
from perdure.schemas.sessions import Message
from perdure.schemas.skills import SkillDetail

FEWEST_TASKS = 6


@dataclass(frozen=True)
class Evolution:
    """How many of the held-out tasks the skill passed before, and its best candidate after."""

    held_out: int
    before: int
    after: int
    text: str | None  # the new SKILL.md, if it won


def _line(message: Message) -> str:
    arguments = " ".join(call["arguments"] for call in message.tool_calls)
    return f"{message.role}: {message.content} {arguments}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass
class _Adapter:
    """What GEPA calls. A candidate is the skill's body; its front matter and files stay as they are."""

    bench: Bench
    name: str
    front: str
    files: dict[str, bytes]
    log: Callable[[str], None]
    propose_new_texts = None

    def trial(self, body: str, tasks: list[Task]) -> list[Outcome]:
        self.bench.client.skills.write(self.front + body, name=self.name, files=self.files)
        profile = ProfileOptions(learn=False, without=["search"], extra={"skills": [self.name]})
        outcomes = []
        for task in tasks:
            outcome = self.bench.attempt(_digest(body + task.model_dump_json()), task, profile)
            outcomes.append(self.bench.clear(outcome))
        return outcomes

    def evaluate(self, batch: list[Task], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        outcomes = self.trial(candidate["body"], batch)
        scores = [float(outcome.success) for outcome in outcomes]
        traces = None
        if capture_traces:
            traces = list(zip(batch, outcomes, strict=True))
        return require_extra("gepa", "research").EvaluationBatch(outcomes, scores, traces)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Any:
        records = []
        for task, outcome in eval_batch.trajectories:
            session = self.bench.client.sessions.get(outcome.session)
            did = "\n".join(_line(message) for message in session.messages[1:])
            feedback = "This passed." if outcome.success else f"This failed. {task.feedback}"
            records.append({"Inputs": task.prompt, "Generated Outputs": clip(did, 1500), "Feedback": feedback})
        return {"body": records}

    def reflect(self, prompt: str) -> str:
        turn = self.bench.ask(_digest(str(prompt)), str(prompt))
        if turn.status != "completed":
            raise PerdureError(f"The model could not propose a change: {turn.error}")
        return turn.reply or ""


def evolve(
    bench: Bench, skill: SkillDetail, tasks: list[Task], budget: int, seed: int, log: Callable[[str], None]
) -> Evolution:
    """Search on two thirds of the tasks, and judge the result on the rest."""
    gepa = require_extra("gepa", "research")
    distinct = list({task.model_dump_json(): task for task in tasks}.values())
    if len(distinct) < FEWEST_TASKS:
        raise UsageError(f"Give at least {FEWEST_TASKS} different tasks, since a third of them is held out.")
    random.Random(seed).shuffle(distinct)
    held_out = distinct[: len(distinct) // 3]
    searched = distinct[len(distinct) // 3 :]
    front, separator, body = skill.text.partition("\n---\n")
    files = {path: base64.b64decode(data) for path, data in (skill.contents or {}).items()}
    adapter = _Adapter(bench, skill.name, front + separator, files, log)
    found = gepa.optimize(
        {"body": body},
        searched,
        adapter=adapter,
        reflection_lm=adapter.reflect,
        max_metric_calls=budget,
        seed=seed,
        logger=adapter,
    )
    best = found.best_candidate["body"]
    before = sum(outcome.success for outcome in adapter.trial(body, held_out))
    after = sum(outcome.success for outcome in adapter.trial(best, held_out))
    text = None
    if after > before:
        text = adapter.front + best
    return Evolution(len(held_out), before, after, text)

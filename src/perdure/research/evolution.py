"""Improves a skill with GEPA, and keeps the result only if it wins on tasks that the search never saw."""

import hashlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from perdure.client import segment
from perdure.core.errors import PerdureError, UsageError, require_extra
from perdure.core.text import clip
from perdure.research.tasks import Task
from perdure.research.trials import Bench, Outcome

FEWEST_TASKS = 6


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass
class _Adapter:
    """What GEPA calls. A candidate is the skill's body; its front matter and files stay as they are."""

    bench: Bench
    name: str
    front: str
    files: dict[str, str]
    log: Callable[[str], None]
    propose_new_texts = None

    def trial(self, body: str, tasks: list[Task]) -> list[Outcome]:
        skill = {"name": self.name, "text": self.front + body, "files": self.files}
        self.bench.client.request("POST", "/v1/skills", skill, repeatable=True)
        profile = {"learn": False, "without": ["search"], "extra": {"skills": [self.name]}}
        outcomes = (self.bench.attempt(_digest(body + task.model_dump_json()), task, profile) for task in tasks)
        return [*map(self.bench.clear, outcomes)]

    def evaluate(self, batch: list[Task], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        outcomes = self.trial(candidate["body"], batch)
        traces = list(zip(batch, outcomes, strict=True)) if capture_traces else None
        return require_extra("gepa", "research").EvaluationBatch(outcomes, [float(o.success) for o in outcomes], traces)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Any:
        records = []
        for task, outcome in eval_batch.trajectories:
            messages = self.bench.client.get(f"/v1/sessions/{segment(outcome.session)}")["messages"][1:]
            did = "\n".join(
                f"{m['role']}: {m['content']} {' '.join(c['arguments'] for c in m['tool_calls'])}" for m in messages
            )
            feedback = "This passed." if outcome.success else f"This failed. {task.feedback}"
            records.append({"Inputs": task.prompt, "Generated Outputs": clip(did, 1500), "Feedback": feedback})
        return {"body": records}

    def reflect(self, prompt: str) -> str:
        turn = self.bench.ask(_digest(str(prompt)), str(prompt))
        if turn.status != "completed":
            raise PerdureError(f"The model could not propose a change: {turn.error}")
        return turn.reply or ""


def evolve(
    bench: Bench, skill: dict[str, Any], tasks: list[Task], budget: int, seed: int, log: Callable[[str], None]
) -> dict[str, Any]:
    """Returns both scores on the held-out third of the tasks, and `text`, the new SKILL.md, if it won."""
    gepa = require_extra("gepa", "research")
    distinct = list({task.model_dump_json(): task for task in tasks}.values())
    if len(distinct) < FEWEST_TASKS:
        raise UsageError(f"Give at least {FEWEST_TASKS} different tasks, since a third of them is held out.")
    random.Random(seed).shuffle(distinct)
    held_out = distinct[: len(distinct) // 3]
    searched = distinct[len(distinct) // 3 :]
    front, separator, body = skill["text"].partition("\n---\n")
    adapter = _Adapter(bench, skill["name"], front + separator, skill.get("contents", {}), log)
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
    before, after = (sum(outcome.success for outcome in adapter.trial(text, held_out)) for text in (body, best))
    return {
        "held_out": len(held_out),
        "before": before,
        "after": after,
        "text": adapter.front + best if after > before else None,
    }

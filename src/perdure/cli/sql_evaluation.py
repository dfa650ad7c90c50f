"""eval learning --sql."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from perdure.cli.model import prepare_model
from perdure.cli.output import print_result, tell
from perdure.client.options import MessageOptions
from perdure.core import settings
from perdure.core.errors import NotFoundError, UsageError
from perdure.core.home import Home
from perdure.research.sql import dataset, experiment, plot, report, workspace
from perdure.research.sql.analyst import INSTRUCTIONS, Conditions
from perdure.research.sql.experiment import Experiment
from perdure.research.sql.records import ARMS, ArmName, Records, digest


@dataclass(frozen=True)
class Request:
    folder: Path
    databases: list[str]
    arms: list[str]
    split: dataset.Split
    max_steps: int
    model: str | None
    backend: str | None
    concurrency: int
    fresh: bool
    only_report: bool
    plot: Path | None
    json: bool


def evaluate(request: Request) -> None:
    home = Home.find()
    current = settings.load(home)
    databases = dataset.load(request.folder, request.databases, request.split)
    arms = _arms(request, len(databases))
    _check(request)
    identity = digest(
        request.model or current.model.label,
        current.model.base_url,
        current.model.is_small,
        current.learning.model_dump(exclude_defaults=True),
        request.max_steps,
        INSTRUCTIONS,
    )
    records = Records.open(home.folder("evals"), identity, request.fresh)
    groups = experiment.plan(databases, arms, records)
    units = [unit for group in groups for unit in group]
    if not request.only_report:
        backend = current.backend(request.backend or current.agent.backend)
        place = workspace.prepare(home.folder(f"workspaces/eval-{records.run}"), databases, backend)
        options = MessageOptions(model=prepare_model(home, request.model), backend=request.backend)
        conditions = Conditions(place, options, request.max_steps)
        asyncio.run(Experiment(conditions, records, request.concurrency, tell).run(groups))
    if not any(unit.is_finished for unit in units):
        raise NotFoundError("No database is finished yet. Give --report the same options as the run.")
    summary = report.summarise(records.run, request.split.seed, units)
    print_result(summary, report.render(summary), request.json)
    if request.plot:
        request.plot.write_text(plot.svg(summary), encoding="utf-8")
    if "full" in arms and not request.json:
        tell(f"To see what was learned: PERDURE_OWNER={summary.databases[0].arms['full'].owner} perdure learned")


def _arms(request: Request, databases: int) -> list[ArmName]:
    if not set(request.arms) <= set(ARMS):
        raise UsageError(f"With --sql, the arms are {', '.join(ARMS)}.")
    if "control" in request.arms and ("full" not in request.arms or databases < 2):
        raise UsageError(
            "The control is shown what the full arm learned on another database, so it needs that arm "
            "and two databases. Add them, or give --arms off,full."
        )
    return [arm for arm in ARMS if arm in request.arms]


def _check(request: Request) -> None:
    """What would otherwise go wrong only after hours, or lose them."""
    if request.fresh and request.only_report:
        raise UsageError("A fresh run has nothing to report. Give --fresh or --report.")
    if request.plot and (request.plot.suffix.lower() != ".svg" or not request.plot.parent.is_dir()):
        raise UsageError("Give --plot a name that ends in .svg, in a folder that exists.")

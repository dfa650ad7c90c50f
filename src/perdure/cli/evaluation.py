"""eval learning, eval tasks, and skills evolve."""

import hashlib
from dataclasses import asdict
from functools import partial
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from perdure.cli import sql_evaluation
from perdure.cli.model import prepare_model
from perdure.cli.output import Flag, Json, print_result, tell
from perdure.client import SyncClient
from perdure.client.options import MessageOptions
from perdure.core import settings
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.ids import token
from perdure.research import batches, experiment, report
from perdure.research.sql.dataset import Split
from perdure.research.sql.records import ARMS as SQL_ARMS
from perdure.research.tasks import Task, generate
from perdure.research.trials import Bench, Outcome

app = App(name="eval")
Count = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))]
Amount = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=1000))]


@app.command
def learning(
    *,
    seed: int = 1,
    arms: str | None = None,
    rounds: Annotated[Count, Parameter(alias="--experience")] = 2,
    unseen: Count = 6,
    unrelated: Amount = 9,
    tasks: Path | None = None,
    sql: Path | None = None,
    databases: str = "",
    concurrency: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=64))] = 1,
    only_report: Annotated[Flag, Parameter(name="--report")] = False,
    plot: Path | None = None,
    max_steps: Count = 8,
    model: str | None = None,
    backend: str | None = None,
    unconfined: Flag = False,
    fresh: Flag = False,
    json: Json = False,
) -> None:
    """Measure whether learning helps your model. The same command again resumes; your own memory is not touched.

    Parameters
    ----------
    seed
        Decides which tasks are generated, or which questions are drawn.
    arms
        By default off,search,full,reference; with --sql, off,control,full.
    rounds
        Tasks of each family, or questions on each database, to learn from.
    unseen
        Tasks of each family, or questions on each database, in the test.
    unrelated
        Tasks that need nothing learned, to detect harm.
    tasks
        Your own, in place of the generated ones. `eval tasks` shows the form.
    sql
        A folder of SQLite databases with questions.jsonl, in place of the generated tasks.
    databases
        With --sql: only these, separated by commas. They are paired in this order.
    concurrency
        With --sql: how many sessions run at a time.
    only_report
        With --sql: run nothing, and report on the databases that are finished.
    plot
        With --sql: an SVG file to draw the result in.
    max_steps
        The most model calls in one turn.
    model
        PROVIDER, PROVIDER/NAME or NAME, in place of the configured model.
    backend
        Where commands run: local, or a name from config.toml.
    unconfined
        Allow a backend that can reach your files or the network.
    fresh
        Start anew, although the same experiment has run.
    """
    if not only_report:
        _require_confinement(backend, unconfined)
    chosen = _names(arms or "") or list(SQL_ARMS if sql else experiment.ARMS)
    if "full" in chosen and settings.load(Home.find()).learning.review == "off":
        raise UsageError('The arm "full" needs reviews. Run: perdure config set learning.review auto')
    if sql and tasks:
        raise UsageError("Give --sql or --tasks, not both.")
    if sql:
        request = sql_evaluation.Request(
            folder=sql,
            databases=_names(databases),
            arms=chosen,
            split=Split(seed, rounds, unseen),
            max_steps=max_steps,
            model=model,
            backend=backend,
            concurrency=concurrency,
            fresh=fresh,
            only_report=only_report,
            plot=plot,
            json=json,
        )
        sql_evaluation.evaluate(request)
        return
    if databases or concurrency > 1 or only_report or plot:
        raise UsageError("--databases, --concurrency, --report and --plot need --sql FOLDER.")
    if not set(chosen) <= set(experiment.ARMS):
        raise UsageError(f"The arms are {', '.join(experiment.ARMS)}.")
    given = batches.read_lines(tasks, Task) if tasks else generate(seed, rounds, unseen, unrelated)
    plan = experiment.Plan.of(given, rounds)
    options = MessageOptions(model=prepare_model(Home.find(), model), backend=backend)
    run = _run_id(fresh, given, rounds, max_steps, options)
    results = {}
    for name in chosen:
        owner = f"eval-{run}-{name}"
        with SyncClient(owner=owner) as client:
            bench = Bench(client, owner, options, max_steps)
            results[name] = experiment.run_arm(name, bench, plan, partial(_tell_outcome, name))
    summaries = report.summarise(results)
    print_result({"run": run, "seed": seed, "arms": summaries}, report.render(summaries), json)
    if not json:
        tell(f"To look at an arm: PERDURE_OWNER=eval-{run}-{chosen[-1]} perdure skills list")


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def _tell_outcome(arm: str, label: str, outcome: Outcome) -> None:
    verdict = "passed" if outcome.success else "failed"
    tell(f"{arm}: {label}: {verdict} ({outcome.session})")


@app.command(name="tasks")
def show_tasks(
    *, seed: int = 1, rounds: Count = 2, unseen: Count = 6, unrelated: Amount = 9, json: Json = False
) -> None:
    """Print the generated tasks as JSON Lines, to start a file of your own from.

    Parameters
    ----------
    seed
        Decides which tasks are generated.
    rounds
        Tasks of each family to learn from.
    unseen
        Tasks of each family in the test.
    unrelated
        Tasks that need nothing learned, to detect harm.
    """
    lines = [task.model_dump(exclude_defaults=True) for task in generate(seed, rounds, unseen, unrelated)]
    print_result(lines, "\n".join(map(dumps, lines)), json)


def evolve(
    name: str,
    *,
    tasks: Path,
    family: str | None = None,
    budget: Count = 60,
    seed: int = 1,
    max_steps: Count = 8,
    model: str | None = None,
    backend: str | None = None,
    unconfined: Flag = False,
    fresh: Flag = False,
    json: Json = False,
) -> None:
    """Improve a skill against checked tasks. It gets a new version only if that wins on tasks held out.

    Parameters
    ----------
    tasks
        JSON Lines, in the form that `eval tasks` prints.
    family
        Use only this family of them.
    budget
        About how many turns the search may take.
    seed
        Seeds the random choices of the search.
    max_steps
        The most model calls in one turn.
    model
        PROVIDER, PROVIDER/NAME or NAME, in place of the configured model.
    backend
        Where commands run: local, or a name from config.toml.
    unconfined
        Allow a backend that can reach your files or the network.
    fresh
        Start anew, although the same search has run.
    """
    from perdure.research import evolution

    _require_confinement(backend, unconfined)
    given = [task for task in batches.read_lines(tasks, Task) if family in (None, task.family)]
    options = MessageOptions(model=prepare_model(Home.find(), model), backend=backend)
    with SyncClient() as client:
        skill = client.skills.get(name, contents=True)
        owner = f"eval-{_run_id(fresh, skill.text, max_steps, options)}-evolve"
        with SyncClient(owner=owner) as scratch:
            result = evolution.evolve(Bench(scratch, owner, options, max_steps), skill, given, budget, seed, tell)
        if result.text:
            client.skills.write(result.text, name=name)
    score = f"{result.after} of {result.held_out} held-out tasks, against {result.before} before"
    outcome = "has a new version" if result.text else "is unchanged"
    print_result(
        asdict(result) | {"kept": bool(result.text)}, f"The best candidate passed {score}. {name} {outcome}.", json
    )


def _require_confinement(backend: str | None, unconfined: bool) -> None:
    """A model that lacks the knowledge guesses, unwatched. Asked to page a team, one tried ssh on a made-up address."""
    current = settings.load(Home.find())
    name = backend or current.agent.backend
    if getattr(current.backend(name), "network", True) and not unconfined:
        raise UsageError(
            f"The model will run commands that it guesses, and the backend {name!r} can reach the network. "
            "Give --backend a Docker or confined local backend with `network = false`, or add --unconfined."
        )


def _run_id(fresh: bool, *identity: object) -> str:
    """The same work on the same model has the same owners, and so finds its turns again."""
    if fresh:
        return token(8)
    current = settings.load(Home.find())
    text = repr([current.model.label, current.model.base_url, current.learning, *identity])
    return hashlib.sha256(text.encode()).hexdigest()[:8]

"""Starts a workflow, or another attempt at one. The command, the model's tool and jobs all come through here."""

from dataclasses import dataclass
from functools import partial

from perdure.core import settings as config
from perdure.core.errors import ConflictError, LimitError, NoModelError, UsageError
from perdure.core.ids import WORKFLOW_PREFIX, token
from perdure.core.schedules import zone_named
from perdure.core.secrets import redact_within
from perdure.core.settings import TurnSettings
from perdure.core.text import normalised
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.submission import Profile, Submission
from perdure.schemas.workflows import NewWorkflow, Workflow, WorkflowRetry
from perdure.scripts import results
from perdure.scripts.values import to_json
from perdure.store import scripts, sessions, turns
from perdure.store.database import Transaction
from perdure.store.scripts import ScriptRecord
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord

MAX_UNFINISHED = 10_000
MAX_INPUT_CHARACTERS = 5_000_000


@dataclass(frozen=True)
class Attempt:
    """A checked script, and what it runs with."""

    source: str
    inputs: object
    profile: Profile
    settings: TurnSettings
    environment: dict[str, str]
    key: str | None = None
    started_by: TurnRecord | None = None  # whose conversation hears the result
    paid_by: TurnRecord | None = None


async def checked(runtime: Runtime, source: str) -> str:
    """The script as it will be stored. Raises UsageError with the lines of its mistakes."""
    from perdure.scripts.checking import require_sound  # a worker that runs no script loads no interpreter
    from perdure.scripts.pool import Pool

    source = normalised(source)
    if runtime.secrets.occur_in(source):
        raise UsageError("The script holds one of your keys. Let a command read it from the environment instead.")
    source = runtime.secrets.redact(source)
    await runtime.shared(Pool).run(partial(require_sound, source=source))
    return source


async def settings_for(runtime: Runtime, model: str, budget: float | None) -> TurnSettings:
    """A script that starts no sub-agent needs no model."""
    try:
        settings = intake.with_budget(intake.settings_for(runtime, model), budget)
    except NoModelError:
        return intake.with_budget(config.load(runtime.home), budget)
    await intake.require_prices(runtime, settings)
    return settings


async def start(runtime: Runtime, owner: str, new: NewWorkflow) -> Workflow:
    source = await checked(runtime, new.script)
    settings = await settings_for(runtime, new.model or "", new.budget)
    profile = Profile(tools=new.tools, risky=new.risky, learn=False)
    environment = intake.passed_environment(runtime, settings, new.environment)
    attempt = Attempt(source, new.inputs, profile, settings, environment, new.key)
    async with runtime.db.transaction() as tx:
        turn = await turns.with_key(tx, owner, new.key) if new.key else None
        if not turn:
            turn = await queue_first(runtime, tx, owner, new, attempt)
        return await scripts.named(tx, owner, turn.session_id)


async def retry(runtime: Runtime, owner: str, name: str, changes: WorkflowRetry) -> Workflow:
    """With today's settings, and the rights and the budget that it had."""
    found = await scripts.named(runtime.db, owner, name)
    last = await runtime.turn(found.turn)
    script = await scripts.get(runtime.db, last.id)
    session = await sessions.get(runtime.db, found.workflow)
    attempt = Attempt(
        await checked(runtime, changes.script or last.text),
        changes.inputs,
        last.profile.model_copy(update={"risky": changes.risky or last.profile.risky}),
        await settings_for(runtime, session.model, changes.budget or last.settings.budget.turn),
        last.environment,
        changes.key,
        await runtime.turn(script.started_by) if script.started_by else None,
    )
    async with runtime.db.transaction() as tx:
        if not (changes.key and await turns.with_key(tx, owner, changes.key)):
            await queue_again(tx, session, attempt)
        return await scripts.named(tx, owner, found.workflow)


def session_columns(tx: Transaction, name: str) -> dict[str, str]:
    title = sessions.title_from(tx, name, 200).replace("/", "-")  # it must fit into a route's path
    return {"id": WORKFLOW_PREFIX + token(8), "kind": "workflow", "source": "workflow", "title": title or "workflow"}


async def queue_first(runtime: Runtime, tx: Transaction, owner: str, new: NewWorkflow, attempt: Attempt) -> TurnRecord:
    """In a session of its own, with the name, the directory, the backend and the model that `new` gives."""
    backend = new.backend or attempt.settings.agent.backend
    attempt.settings.backend(backend)
    columns = session_columns(tx, new.name) | {"backend": backend, "model": new.model or ""}
    return await queue(tx, await intake.open_session(runtime, tx, owner, new.directory, **columns), attempt)


async def queue_again(tx: Transaction, session: SessionRecord, attempt: Attempt) -> TurnRecord:
    await sessions.lock(tx, session.id, session.owner)
    if await turns.unfinished(tx, session.id):
        raise ConflictError(f"It is still running. Stop it first: perdure workflow stop {session.id}")
    earlier = await scripts.get(tx, await turns.latest_id(tx, session.id))
    await results.collect(tx, earlier.id)  # a sub-agent may have answered just as the script was stopped
    return await queue(tx, session, attempt, earlier)


async def queue(
    tx: Transaction, session: SessionRecord, attempt: Attempt, earlier: ScriptRecord | None = None
) -> TurnRecord:
    if await scripts.count_unfinished(tx, session.owner) >= MAX_UNFINISHED:
        raise LimitError(f"{MAX_UNFINISHED:,} workflows are running already. Stop some with `perdure workflow stop`.")
    columns: dict[str, object] = {"inputs": "{}", "seed": token(16), "zone": _zone(attempt.settings)}
    if earlier:
        columns = earlier.model_dump(include={"inputs", "seed", "began_at", "zone"})
    if attempt.inputs is not None:
        columns["inputs"] = to_json(redact_within(attempt.inputs, tx.redact), MAX_INPUT_CHARACTERS)
    submission = Submission(
        text=attempt.source,
        key=attempt.key,
        profile=attempt.profile,
        environment=attempt.environment,
        source="workflow",
    )
    turn = await turns.add(tx, session, submission, attempt.settings, paid_by=attempt.paid_by)
    # It needs no preparing, and so starts no sandbox before its first tool does.
    await turns.change(tx, turn.id, context={"backend": turn.backend, "host": session.host})
    started_by = attempt.started_by and attempt.started_by.id
    await scripts.add(tx, id=turn.id, owner=turn.owner, workflow=session.id, started_by=started_by, **columns)
    return turn


def _zone(settings: TurnSettings) -> str:
    """UTC on a machine whose zone has no name."""
    try:
        return zone_named(settings.jobs.timezone).key
    except UsageError:
        return "UTC"

"""Turns a submission into a queued turn. Clients, jobs and finished background work all come through here."""

import os
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from perdure.core import pricing
from perdure.core import settings as config
from perdure.core.errors import LimitError, SettingsError, UsageError
from perdure.core.secrets import is_secret
from perdure.core.settings import TurnSettings, choosing
from perdure.core.settings.model import ModelChoice
from perdure.llm import answer_schemas
from perdure.runtime import session_servers
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import key_holder, with_model
from perdure.schemas.submission import Submission
from perdure.store import sessions, turns
from perdure.store.database import Transaction
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord

MAX_QUEUED_TURNS = 1000
# Local commands get only these of the caller's variables, and those named in agent.pass_env.
_PASSED = """PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TMPDIR DISPLAY XDG_* SSH_AUTH_SOCK VIRTUAL_ENV
    PYTHONPATH PYENV_* CONDA_* UV_* PIP_* NVM_* NODE_* JAVA_HOME GOPATH GOROOT CARGO_HOME RUSTUP_HOME GEM_* CUDA_*
    LD_LIBRARY_PATH DOCKER_HOST KUBECONFIG SSL_CERT_* *_CA_BUNDLE *_PROXY *_proxy""".split()  # noqa: SIM905


def settings_for(runtime: Runtime, model: str = "", base: TurnSettings | None = None) -> TurnSettings:
    """The home's settings as they are now, or `base`, with `model` applied and every model resolved."""
    settings = base or config.load(runtime.home)
    if base:
        holder = key_holder(runtime, settings)
    else:
        holder = choosing.custom_key_holder(settings)
    return choosing.with_choice(settings, model, runtime.secrets, holder)


def with_budget(settings: TurnSettings, dollars: float | None) -> TurnSettings:
    """With that cap for a turn in place of budget.turn, if one is given."""
    if not dollars:
        return settings
    return settings.model_copy(update={"budget": settings.budget.model_copy(update={"turn": dollars})})


async def require_prices(runtime: Runtime, settings: TurnSettings) -> None:
    """Refuse a budget that could not be kept."""
    if not settings.budget.is_set:
        return
    models: list[tuple[str, ModelChoice]] = [("model", settings.model)]
    models += [("model.fallbacks", fallback) for fallback in settings.model.fallbacks]
    for setting, own in choosing.side_models(settings).items():
        with suppress(SettingsError):  # its own work reports that
            models.append((setting, with_model(runtime, settings, own).model))
    for setting, model in models:
        if not pricing.has_price(model):
            pricing.require_price(await runtime.models.describe(model, load=False), setting)


async def open_session(
    runtime: Runtime, tx: Transaction, owner: str, directory: str | None = None, **columns: Any
) -> SessionRecord:
    """A session on this host. With no directory it works in a folder of its owner's, inside the home."""
    if directory and not (os.path.isabs(directory) and os.path.isdir(directory)):
        raise UsageError(f"The directory {directory} does not exist on {runtime.host}, or is not an absolute path.")
    folder = directory or runtime.home.path / "workspaces" / owner
    return await sessions.create(tx, owner, directory=os.path.realpath(folder), host=runtime.host, **columns)


async def submit(
    runtime: Runtime, tx: Transaction, owner: str, submission: Submission, kind: str | None = None
) -> TurnRecord:
    """Queue a turn. It is accepted, and will be answered, once the transaction commits."""
    if not submission.text.strip() and not submission.images:
        raise UsageError("The message is empty.")
    if submission.profile.answer_schema:
        answer_schemas.require_valid(submission.profile.answer_schema)
    if submission.key and (known := await turns.with_key(tx, owner, submission.key)):
        return known
    if submission.session:
        session = await sessions.get(tx, submission.session, owner)
        if session.kind == "workflow":
            raise UsageError(f"{session.id} is a workflow, which takes no messages. See `perdure workflow signal`.")
    else:
        session = await open_session(
            runtime, tx, owner, submission.directory, source=submission.source, kind=kind or "chat"
        )
    model = submission.model or session.model
    settings = with_budget(settings_for(runtime, model), submission.budget)
    await require_prices(runtime, settings)
    backend = submission.backend or session.backend or settings.agent.backend
    settings.backend(backend)
    kept = {"model": model, "backend": backend, "title": session.title or sessions.title_from(tx, submission.text)}
    if not session.host:  # an imported session gets its place when it is first continued
        place = submission.directory or runtime.home.path / "workspaces" / owner
        kept |= {"host": runtime.host, "directory": os.path.realpath(place)}
    await sessions.change(tx, session.id, **kept)
    waiting = await turns.unfinished(tx, session.id)
    if len(waiting) >= MAX_QUEUED_TURNS:
        raise LimitError(f"The session has {MAX_QUEUED_TURNS} messages waiting already. Let it catch up.")
    if waiting and submission.budget and submission.mode == "steer":
        raise UsageError("A message that steers a turn cannot change its budget. At the cap, `perdure approve` does.")
    if waiting and submission.profile.goal and submission.mode == "steer":
        raise UsageError("A message that steers a turn cannot give it a goal. Send it as a message of its own.")
    environment = passed_environment(runtime, settings, submission.environment)
    accepted = submission.model_copy(update={"environment": environment})
    session = await sessions.get(tx, session.id)
    settings = session_servers.added_to(settings, runtime.home, session, submission.mcp_servers)
    turn = await turns.add(tx, session, accepted, settings, kind=kind)
    if submission.mode == "redirect" and waiting:
        await _redirect(tx, turn, [earlier.id for earlier in waiting])
    return turn


async def _redirect(tx: Transaction, turn: TurnRecord, earlier: list[str]) -> None:
    """Stop the running turn. The messages behind it join this one, so that the model sees this before it acts."""
    running, *queued = earlier
    await turns.request_stop(tx, running)
    for waiting in queued:
        if not await turns.merge(tx, waiting, into=turn.id):
            await turns.request_stop(tx, waiting)


def passed_environment(runtime: Runtime, settings: TurnSettings, callers: dict[str, str]) -> dict[str, str]:
    patterns = (*_PASSED, *settings.agent.pass_env)
    wanted = {name: value for name, value in callers.items() if any(fnmatchcase(name, each) for each in patterns)}
    return without_secrets(runtime, wanted)


def without_secrets(runtime: Runtime, environment: dict[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if not is_secret(name, value) and not runtime.secrets.occur_in(value)
    }

"""doctor: each check says how things stand, or raises an error that names the fix."""

import asyncio
import os
import shlex
import shutil
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from perdure import __version__
from perdure.cli import space
from perdure.cli.output import Flag, Json, print_result
from perdure.cli.probe import facts_of, probe
from perdure.client import SyncClient
from perdure.core import embedding_failure, mirror_state, pricing, settings
from perdure.core.errors import PerdureError
from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.core.settings import choosing
from perdure.core.settings.embeddings import DEFAULT_MODEL
from perdure.core.settings.model import ModelChoice
from perdure.core.text import read_text
from perdure.infra import bubblewrap, stack
from perdure.infra.embedder import files as embedding_files
from perdure.infra.embedder.layout import graph_in
from perdure.infra.units import unit_for
from perdure.schemas.usage import Finding

_LEAST_FREE_BYTES = 1_000_000_000
_MOST_NOTICES = 3


def doctor(*, offline: Flag = False, json: Json = False) -> int:
    """Find problems, and name their fixes. It starts nothing, and exits with 1 if it finds any.

    Parameters
    ----------
    offline
        Do not send each model its one short test request.
    """
    home = Home.find()
    here = shlex.quote(str(home.path))
    checks: list[tuple[str, Callable[[Home], str], str]] = [
        ("home", _home, f"chmod 700 {here}, or set PERDURE_HOME to a folder of your own"),
        ("disk", _disk, "Free some space, or shorten retention.days or retention.detail_days"),
        ("space", space.described, "Make the home's folders readable"),
        ("settings", _settings, "perdure config edit"),
        ("keys", _keys, f"Mend that line of {home.dotenv}"),
        ("persona", _persona, f"Shorten or remove {home.soul}"),
        ("confined", _confinement, "Install bubblewrap and allow user namespaces, or set confine = false"),
        ("model", partial(_model, offline=offline), "perdure setup"),
        ("recall", _recall, "Mend [embeddings] in config.toml, or `perdure config set embeddings.enabled false`"),
        ("servers", _servers, "Start that server, or mend its address in .env or config.toml"),
        ("stack", _stack, "perdure down && perdure up; `perdure logs` shows the cause"),
        ("mirror", _mirror, f"Mend or remove that file in {here}; `perdure learned` has the details"),
    ]
    findings: list[Finding] = []
    for name, check, fix in checks:
        try:
            findings.append(Finding(check=name, ok=True, detail=check(home)))
        except (PerdureError, OSError) as error:
            if any(finding.detail == str(error) for finding in findings):
                continue  # it follows from a problem that is listed already
            findings.append(Finding(check=name, ok=False, detail=str(error), fix=fix))
    print_result(findings, "\n".join(map(_described, findings)), json)
    return int(not all(finding.ok for finding in findings))


def _described(finding: Finding) -> str:
    if finding.ok:
        return f"ok  {finding.check:<9} {finding.detail}"
    return f"BAD {finding.check:<9} {finding.detail}\n    {'':<9} Fix: {finding.fix}"


def _home(home: Home) -> str:
    if not os.access(home.folder("."), os.R_OK | os.W_OK | os.X_OK):
        raise PerdureError(f"You cannot write to {home.path}.")
    if home.path.stat().st_mode & 0o022:
        raise PerdureError(f"Other users can write to {home.path}.")
    return str(home.path)


def _disk(home: Home) -> str:
    free = shutil.disk_usage(home.folder(".")).free
    if free < _LEAST_FREE_BYTES:
        raise PerdureError(f"Only {free / 1e6:,.0f} MB are free.")
    return f"{free / 1e9:,.1f} GB free"


def _settings(home: Home) -> str:
    loaded = settings.load(home)
    loaded.backend(loaded.agent.backend)
    if not home.config.exists():
        return "the defaults"
    return str(home.config)


def _keys(home: Home) -> str:
    Secrets(home).get("PERDURE_API_KEY")  # reading .env also makes it private
    if not home.dotenv.exists():
        return "no .env"
    if home.dotenv.stat().st_mode & 0o077:
        raise PerdureError(f"Other users can read {home.dotenv}. Make it yours, then `chmod 600` it.")
    return f"{home.dotenv} is private"


def _persona(home: Home) -> str:
    if not home.soul.exists():
        return "the default"
    return f"{len(read_text(home.soul)):,} characters"


def _confinement(home: Home) -> str:
    backends = settings.load(home).backends
    confined = [name for name, each in backends.items() if each.kind == "local" and each.confine]
    if not confined:
        return "no; `perdure config set backends.local.confine true` keeps commands to their workspace"
    return f"{', '.join(confined)}, by {bubblewrap.find()}"


def _model(home: Home, offline: bool) -> str:
    secrets = Secrets(home)
    secrets.hand_over(os.environ)
    loaded = settings.load(home)
    holder = choosing.custom_key_holder(loaded)
    chosen = choosing.with_choice(loaded, "", secrets, holder)
    distinct: dict[tuple[str, str], tuple[str, ModelChoice]] = {}
    for setting, model in choosing.every_model(chosen, secrets, holder):
        distinct.setdefault((model.label, model.base_url), (setting, model))
    lines = []
    for setting, model in distinct.values():
        if offline or model.provider == "local":
            lines.append(f"{model.label}, not tested")
            continue
        probed = probe(home, secrets, model)
        if loaded.budget.is_set:
            pricing.require_price(probed.model, setting)
        lines.append(" ".join([f"{probed.model.label} answers, with {facts_of(probed.model)}.", *probed.warnings]))
    return " ".join(lines)


def _recall(home: Home) -> str:
    """A machine without a network is in order. A model that the user has named, and that does not work, is not."""
    chosen = settings.load(home).embeddings
    if not chosen.is_on:
        return "by words alone, since embeddings are turned off"
    failure = embedding_failure.last(home, chosen.label)
    if failure and (chosen.base_url or chosen.model != DEFAULT_MODEL):
        raise PerdureError(f"Recall goes by words alone. {failure}")
    if failure:
        return f"by words alone, with no embedding model at hand. {failure.rstrip('.')}. The worker keeps trying."
    if embedding_files.needs_download(chosen):
        return f"by words alone, until the stack has downloaded the embedding model {chosen.model}"
    if not chosen.base_url:
        graph_in(embedding_files.folder_of(chosen.model))
    found = f"by words and by meaning, with the embedding model {chosen.label}"
    for second in chosen.models[1:]:
        if failure := embedding_failure.last(home, second.label):
            found += f"; other languages than English by words alone. {failure}"
        else:
            found += f" and, for other languages, {second.model}"
    return Secrets(home).redact(found)


def _servers(home: Home) -> str:
    if not stack.external_services(home):
        return "Postgres and Temporal are embedded"
    from perdure.workers.starting import check_own_servers

    return f"reached your {' and '.join(asyncio.run(check_own_servers(home)))}"


def _mirror(home: Home) -> str:
    if not settings.load(home).learning.mirror:
        return "off"
    notices = _mirror_notices(home)
    problems = mirror_state.MirrorState.load(home).problems
    problems += [f"memory/{path.name} could not be read, and was set aside." for path in mirror_state.set_aside(home)]
    if problems:
        raise PerdureError(" ".join(dict.fromkeys(problems + notices)))
    return " ".join([f"memory and skills are in {home.path} as Markdown.", *notices])


def _mirror_notices(home: Home) -> list[str]:
    """The last day's latest. Asking has the worker look at the files first."""
    if not home.is_supervised():
        return []
    try:
        with SyncClient(autostart=False, patience=0) as client:
            changes = client.learned.list()
    except PerdureError:  # the check of the stack says why
        return []
    since = datetime.now(UTC) - timedelta(days=1)
    recent = [change for change in changes if change.author == "mirror" and change.created_at > since]
    return [f"{change.subject}: {change.reason}" for change in recent[:_MOST_NOTICES]]


def _stack(home: Home) -> str:
    status = stack.status(home)
    if advice := unit_for(home).advice_if_outdated():
        raise PerdureError(advice)
    if not status["running"] and not status["problem"]:
        return "not running; the next command starts it"
    dead = [name for name, each in status["services"].items() if not each["pid"] and not each.get("external")]
    if dead and status["supervisor"]:
        raise PerdureError(f"{dead[0]} is not running. Its log ends: {stack.log_tail(home, dead[0], 2)}")
    if status["problem"]:
        raise PerdureError(status["problem"])
    if status["outdated"]:
        raise PerdureError(f"{status['outdated']} `perdure up`, or any command that uses it, replaces it.")
    with SyncClient(autostart=False, patience=0) as client:
        version = client.stack.health().version
        waiting = len(client.approvals.list())
    if version != __version__:
        raise PerdureError(f"The worker runs version {version}, but {__version__} is installed.")
    if waiting:
        return f"running; {waiting} waiting for you in `perdure approvals`"
    return "running"

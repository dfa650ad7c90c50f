"""batch, trajectories and atropos."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from cyclopts import App
from pydantic import ValidationError

from perdure.cli import new_home
from perdure.cli.model import prepare_model
from perdure.cli.output import Flag, Json, console, print_list, print_result, tell
from perdure.client import SyncClient
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.ids import token
from perdure.core.settings import describe
from perdure.research import batches
from perdure.research import trajectories as forms
from perdure.schemas.batches import Batch, BatchProgress, Item, Trajectory

app = App(name="batch")


@app.command
def run(
    prompts: Path,
    *,
    out: Path,
    yes: Flag = False,
    concurrency: int = 8,
    check: str = "",
    toolsets: str = "",
    seed: int = 0,
    model: str | None = None,
    backend: str | None = None,
    max_steps: int | None = None,
    format: forms.Form = "sharegpt",
    fresh: Flag = False,
    json: Json = False,
) -> int:
    """Put JSON Lines of {prompt, setup?, check?} through ordinary turns. The same command again resumes.

    Parameters
    ----------
    out
        The JSON Lines file to write the trajectories to.
    yes
        Run risky commands. Otherwise they are denied.
    concurrency
        How many items run at a time.
    check
        A command that gives the reward, for lines that have none. The answer is in $REPLY.
    toolsets
        Sample each item's tools, as in terminal,files=0.8,web=0.3
    seed
        Seeds the sampling of --toolsets.
    model
        PROVIDER, PROVIDER/NAME or NAME, in place of the configured model.
    backend
        Where commands run: local, or a name from config.toml.
    max_steps
        The most model calls in one turn.
    format
        The form of each line.
    fresh
        Start anew, although the same batch has run.
    """
    items = _items(prompts, check)
    _check_writable(out, prompts)
    if toolsets:
        items = batches.with_sampled_toolsets(items, toolsets, seed)
    try:
        batch = Batch(
            items=items,
            key=token(12) if fresh else str(out.resolve()),
            model=prepare_model(Home.find(), model),
            concurrency=concurrency,
            yes=yes,
            backend=backend,
            max_steps=max_steps,
        )
    except ValidationError as error:
        raise UsageError(describe(error)) from None
    new_home.write_defaults(Home.find(), batch.model)
    with SyncClient() as client:
        started = batches.start(client, batch)
        tell(f"{started.id} goes on if this command ends. Stop it with `perdure batch stop {started.id}`.")
        with _progress(len(items)) as show:
            ended = batches.wait(client, started.id, show)
        forms.write(out, batches.trajectories(client, started.id), format)
    result = {"batch": ended.id, "out": str(out), "total": ended.total, "completed": ended.completed}
    print_result(result, f"{ended.completed} of {ended.total} completed. All are in {out}.", json)
    return int(not ended.completed)


@app.command(name="list")
def list_batches(*, json: Json = False) -> None:
    """List batches, the latest first."""
    with SyncClient() as client:
        found = client.batches.list()
    rows = [
        {
            "id": batch.id,
            "created": batch.created_at,
            "total": batch.total,
            "ended": batch.ended,
            "completed": batch.completed,
        }
        for batch in found
    ]
    print_list(found, rows, json, "No batches.")


@app.command
def stop(batch: str, *, json: Json = False) -> None:
    """Cancel the items that have not ended."""
    with SyncClient() as client:
        client.batches.stop(batch)
        ended = batches.wait(client, batch)
    print_result(ended, f"Stopped, with {ended.completed} of {ended.total} completed.", json)


def trajectories(
    *sources: str,
    out: Path,
    format: forms.Form = "sharegpt",
    outcome: Literal["any", "completed", "failed"] = "any",
    min_reward: float | None = None,
    max_tokens: int | None = None,
    tokenizer: str | None = None,
    json: Json = False,
) -> None:
    """Export sessions or batches, or with none named every chat, with secrets redacted.

    Parameters
    ----------
    sources
        Ids of sessions or batches.
    out
        The JSON Lines file to write.
    format
        The form of each line.
    outcome
        Only those that ended in this way.
    min_reward
        Only those with at least this reward.
    max_tokens
        Cut each down to this many tokens, dropping steps from the middle.
    tokenizer
        A folder, or a name on the Hugging Face hub, to count with.
    """
    if bool(max_tokens) != bool(tokenizer):
        raise UsageError("--max-tokens and --tokenizer go together.")
    _check_writable(out)
    found = _fetch_trajectories(sources)
    wanted = found
    if outcome != "any":
        wanted = [each for each in wanted if each.completed == (outcome == "completed")]
    if min_reward is not None:
        wanted = [each for each in wanted if each.reward is not None and each.reward >= min_reward]
    kept = wanted
    if tokenizer and max_tokens:
        kept = _cut_down(wanted, tokenizer, max_tokens)
    written = forms.write(out, kept, format)
    filtered = len(found) - len(wanted)
    too_long = len(wanted) - len(kept)
    text = f"Wrote {written}; {filtered} filtered out, {too_long} too long even when cut."
    print_result({"written": written, "filtered": filtered, "too_long": too_long}, text, json)


def _fetch_trajectories(sources: Sequence[str]) -> list[Trajectory]:
    found: list[Trajectory] = []
    with SyncClient() as client:
        batch_ids = {batch.id for batch in client.batches.list()}
        if not sources:
            sources = [session.id for session in reversed(client.sessions.list(limit=100_000))]
        for source in sources:
            if source in batch_ids:
                found += batches.trajectories(client, source)
            else:
                found.append(client.sessions.trajectory(source))
    return found


def _cut_down(whole: list[Trajectory], tokenizer: str, max_tokens: int) -> list[Trajectory]:
    """Those that cannot be made to fit are left out."""
    encode = forms.load_tokenizer(tokenizer).encode

    def count(text: str) -> int:
        return len(encode(text, add_special_tokens=False))

    kept = []
    for trajectory in whole:
        if cut := forms.compressed(forms.transcript_of(trajectory), max_tokens, count):
            kept.append(trajectory.model_copy(update=cut))
    return kept


def atropos(
    prompts: Path,
    *,
    url: str,
    tokenizer: str,
    groups: int | None = None,
    group_size: int = 4,
    max_tokens: int = 8192,
    check: str = "",
    model: str | None = None,
    backend: str | None = None,
    yes: Flag = False,
    json: Json = False,
) -> None:
    """Be an Atropos environment: roll each prompt out several times, and post tokens, masks and scores.

    Parameters
    ----------
    prompts
        JSON Lines of {prompt, setup?, check?}.
    url
        The address of Atropos's run-api.
    tokenizer
        That of the model in training: a folder, or a name on the Hugging Face hub.
    groups
        How many to roll out; by default one a prompt.
    group_size
        Rollouts of each prompt.
    max_tokens
        The most tokens in one rollout.
    check
        A command that gives the reward, for lines that have none.
    model
        PROVIDER, PROVIDER/NAME or NAME, in place of the configured model.
    backend
        Where commands run: local, or a name from config.toml.
    yes
        Run risky commands. Otherwise they are denied.
    """
    from perdure.research.atropos import Environment, RolloutOptions

    items = _items(prompts, check)
    if not all(item.check for item in items) or not 1 <= group_size <= 500:
        raise UsageError("Every prompt needs a `check`, or give --check. A group has 1 to 500 rollouts.")
    options = RolloutOptions(model=prepare_model(Home.find(), model), backend=backend, yes=yes)
    with SyncClient() as client:
        environment = Environment(client, url, forms.load_tokenizer(tokenizer), options, tell, group_size, max_tokens)
        posted = environment.run(items, groups or len(items))
    print_result({"posted": posted}, f"Posted {posted} groups.", json)


def _items(prompts: Path, check: str) -> list[Item]:
    return [item.model_copy(update={"check": item.check or check}) for item in batches.read_lines(prompts, Item)]


def _check_writable(out: Path, source: Path | None = None) -> None:
    if out.is_dir() or not os.access(out.resolve().parent, os.W_OK) or (source and source.resolve() == out.resolve()):
        raise UsageError(f"Cannot write {out}. Name a file in a folder that exists, other than the input.")


@contextmanager
def _progress(total: int) -> Iterator[Callable[[BatchProgress], None]]:
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console(stderr=True), disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Prompts", total=total)
        yield lambda progress: bar.update(task, completed=progress.ended)

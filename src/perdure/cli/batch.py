"""batch, trajectories and atropos."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from cyclopts import App
from pydantic import ValidationError

from perdure.cli.model import prepare_model
from perdure.cli.output import Flag, Json, console, print_json, print_rows, say, tell
from perdure.client import SyncClient, segment
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.ids import token
from perdure.core.settings import describe
from perdure.research import batches
from perdure.research import trajectories as forms
from perdure.schemas.batches import Batch, Item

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
    yes
        Run risky commands. Otherwise they are denied.
    check
        A command that gives the reward, for lines that have none. The answer is in $REPLY.
    toolsets
        Sample each item's tools, as in terminal,files=0.8,web=0.3
    fresh
        Start anew, although the same batch has run.
    """
    items = _items(prompts, check)
    _check_writable(out, prompts)
    try:
        batch = Batch(
            items=batches.with_sampled_toolsets(items, toolsets, seed) if toolsets else items,
            key=token(12) if fresh else str(out.resolve()),
            model=prepare_model(Home.find(), model),
            concurrency=concurrency,
            yes=yes,
            backend=backend,
            max_steps=max_steps,
        )
    except ValidationError as error:
        raise UsageError(describe(error)) from None
    with SyncClient() as client:
        started = batches.start(client, batch)
        tell(f"{started['id']} goes on if this command ends. Stop it with `perdure batch stop {started['id']}`.")
        with _progress(len(items)) as show:
            state = batches.wait(client, started["id"], show)
        forms.write(out, batches.trajectories(client, started["id"]), format)
    result = {"batch": state["id"], "out": str(out), "total": state["total"], "completed": state["completed"]}
    if json:
        print_json(result)
    else:
        say(f"{state['completed']} of {state['total']} completed. All are in {out}.")
    return int(not state["completed"])


@app.command(name="list")
def list_batches(*, json: Json = False) -> None:
    """List batches, the latest first."""
    with SyncClient() as client:
        print_rows(client.get("/v1/batches"), ["id", "created_at", "total", "ended", "completed"], json, "No batches.")


@app.command
def stop(batch: str, *, json: Json = False) -> None:
    """Cancel the items that have not ended."""
    with SyncClient() as client:
        client.request("POST", f"/v1/batches/{segment(batch)}/stop", repeatable=True)
        state = batches.wait(client, batch)
    if json:
        return print_json(state)
    return say(f"Stopped, with {state['completed']} of {state['total']} completed.")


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
    max_tokens
        Cut each down to this many tokens, dropping steps from the middle.
    tokenizer
        A folder, or a name on the Hugging Face hub, to count with.
    """
    if bool(max_tokens) != bool(tokenizer):
        raise UsageError("--max-tokens and --tokenizer go together.")
    _check_writable(out)
    found: list[forms.Trajectory] = []
    with SyncClient() as client:
        known = {batch["id"] for batch in client.get("/v1/batches")}
        for source in sources or [session["id"] for session in reversed(client.sessions(100_000))]:
            found += (
                batches.trajectories(client, source)
                if source in known
                else [client.get(f"/v1/sessions/{segment(source)}/trajectory")]
            )
    wanted = [t for t in found if outcome in ("any", "completed" if t["completed"] else "failed")]
    kept = wanted = [t for t in wanted if min_reward is None or (t["reward"] is not None and t["reward"] >= min_reward)]
    if tokenizer and max_tokens:
        encode = forms.load_tokenizer(tokenizer).encode
        cut = (
            forms.compressed(t, max_tokens, lambda text: len(encode(text, add_special_tokens=False))) for t in wanted
        )
        kept = [each for each in cut if each]
    result = {
        "written": forms.write(out, kept, format),
        "filtered": len(found) - len(wanted),
        "too_long": len(wanted) - len(kept),
    }
    if json:
        return print_json(result)
    return say("Wrote {written}; {filtered} filtered out, {too_long} too long even when cut.".format(**result))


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
    url
        The address of Atropos's run-api.
    tokenizer
        That of the model in training: a folder, or a name on the Hugging Face hub.
    groups
        How many to roll out; by default one a prompt.
    """
    from perdure.research.atropos import Environment

    items = _items(prompts, check)
    if not all(item.check for item in items) or not 1 <= group_size <= 500:
        raise UsageError("Every prompt needs a `check`, or give --check. A group has 1 to 500 rollouts.")
    options = {"model": prepare_model(Home.find(), model), "backend": backend, "yes": yes}
    with SyncClient() as client:
        environment = Environment(client, url, forms.load_tokenizer(tokenizer), options, tell, group_size, max_tokens)
        posted = environment.run(items, groups or len(items))
    if json:
        return print_json({"posted": posted})
    return say(f"Posted {posted} groups.")


def _items(prompts: Path, check: str) -> list[Item]:
    return [item.model_copy(update={"check": item.check or check}) for item in batches.read_lines(prompts, Item)]


def _check_writable(out: Path, source: Path | None = None) -> None:
    if out.is_dir() or not os.access(out.resolve().parent, os.W_OK) or (source and source.resolve() == out.resolve()):
        raise UsageError(f"Cannot write {out}. Name a file in a folder that exists, other than the input.")


@contextmanager
def _progress(total: int) -> Iterator[Callable[[dict[str, Any]], None]]:
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console(stderr=True), disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Prompts", total=total)
        yield lambda state: bar.update(task, completed=state["ended"])

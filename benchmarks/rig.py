"""A scratch stack with a scripted model, for one benchmark."""

import os
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from perdure.cli import new_home
from tests.support.embeddings import real_model
from tests.support.model import ScriptedModel
from tests.support.stack import Agent, Stack, forget_callers_settings


@contextmanager
def scratch_agent(host: str = "scratch") -> Iterator[Agent]:
    forget_callers_settings()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile its imports anew
    with tempfile.TemporaryDirectory() as folder:
        stack, model = Stack(Path(folder, "home")), ScriptedModel(strict=False)
        agent = Agent(stack, model, Path(folder, "workspace"), owner="owner")
        (stack.home.folder("stack") / "host").write_text(host)
        try:
            stack.up()
            yield agent
        finally:
            agent.client.close()
            stack.remove()
            model.close()


def take_a_new_homes_defaults(agent: Agent) -> None:
    """For a model with a price: budgets, confinement, reviews, bundled skills and recall by meaning."""
    model = agent.settings["model"] | {"price": {"input": 3.0, "output": 15.0}}
    agent.settings = {"model": model, "embeddings": real_model()}
    agent.configure()
    agent.home.new_marker.touch()
    new_home.write_with_model(agent.home)
    agent.settings = tomllib.loads(agent.home.config.read_text())
    assert agent.settings["budget"] and agent.settings["backends"]["local"]["confine"]


def processes(agent: Agent) -> list[psutil.Process]:
    supervisor = psutil.Process(psutil.Process(agent.stack.services["worker"]["pid"]).ppid())
    return [supervisor, *supervisor.children(recursive=True)]


def megabytes(agent: Agent) -> float:
    """The whole stack's memory, with shared pages counted once (PSS)."""
    total = 0
    for process in processes(agent):
        try:
            total += process.memory_full_info().pss
        except psutil.Error:
            continue
    return total / 1e6


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def load() -> str:
    return f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"

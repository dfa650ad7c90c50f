"""Each limit, at its figure and far past it, under caps on memory and time: python -m benchmarks.limits [WORD...]

With words, only the trials that have one of them in their name are run. Exits with 1 if any trial misses.
"""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from multiprocessing.connection import Connection

import psutil

from benchmarks.rig import load, scratch_agent
from benchmarks.trials import Trial, chat, readers, service
from perdure.core.errors import PerdureError
from perdure.core.text import one_line
from tests.support.stack import Agent

MEMORY_BYTES = 2_000_000_000
PROCESSOR_SECONDS = 20  # for a reader
WALL_SECONDS = 300

Measured = tuple[str, str, float, float]  # the outcome, what was said, seconds, megabytes


def outcome_of(trial: Trial) -> tuple[str, str]:
    try:
        trial.attempt()
    except PerdureError as error:
        # These are the words in which the service and the tools pass on an error that nobody foresaw.
        return "crashed" if " failed with " in str(error) else "refused", str(error)[:300]
    except Exception as error:
        return "crashed", f"{type(error).__name__}: {str(error)[:300]}"
    return "taken", ""


def _child(trial: Trial, folder: str, answer: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
    signal.alarm(WALL_SECONDS)
    os.chdir(folder)
    tempfile.tempdir = folder
    outcome, used = outcome_of(trial), resource.getrusage(resource.RUSAGE_SELF)
    answer.send((*outcome, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000))


def in_a_capped_process(trial: Trial) -> Measured:
    answers, answer = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        child = multiprocessing.get_context("fork").Process(target=_child, args=(trial, folder, answer))
        child.start()
        child.join()
    return answers.recv() if answers.poll() else ("killed", f"signal {-child.exitcode}", PROCESSOR_SECONDS, 0)


def on_a_watched_stack(agent: Agent, trial: Trial) -> Measured:
    """The worker is killed if it passes a cap. One that has to be started again is a miss, whatever the answer."""
    agent.stack.up()
    worker, done, peak = psutil.Process(agent.stack.services["worker"]["pid"]), threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        with suppress(psutil.Error):
            while peak < MEMORY_BYTES and time.monotonic() - started < WALL_SECONDS:
                peak = max(peak, worker.memory_info().rss)
                if done.wait(0.05):
                    return
            worker.kill()

    started, watcher = time.monotonic(), threading.Thread(target=watch)
    watcher.start()
    outcome = outcome_of(trial)
    done.set()
    watcher.join()
    if agent.stack.services["worker"]["pid"] != worker.pid:
        outcome = "killed", "the worker"
    return *outcome, time.monotonic() - started, peak / 1e6


def results(words: list[str]) -> Iterator[tuple[Trial, Measured]]:
    def chosen(trials: Iterator[Trial]) -> Iterator[Trial]:
        return (trial for trial in trials if not words or any(word in trial.name for word in words))

    yield from ((trial, in_a_capped_process(trial)) for trial in chosen(chain(readers.trials(), *chat.limits())))
    with scratch_agent() as agent:
        yield from ((trial, on_a_watched_stack(agent, trial)) for trial in chosen(service.trials(agent)))


def main(words: list[str]) -> int:
    missed = []
    print(f"{'':4} {'trial':<58} {'outcome':<8} {'s':>5} {'MB':>5}")
    for trial, (outcome, said, seconds, megabytes) in results(words):
        missed.append(outcome not in trial.expected)
        figures = f"{outcome:<8} {seconds:5.1f} {megabytes:5.0f}"
        print(
            f"{'MISS' * missed[-1]:4} {trial.name:<58} {figures}  {one_line(said, 250 if missed[-1] else 60)}",
            flush=True,
        )
    print(f"{len(missed)} trials, {sum(missed)} missed ({load()})")
    return int(any(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""The rules of a script's course, without a stack."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.core.errors import LimitError, UsageError
from perdure.scripts import checking, interpreter, reuse
from perdure.scripts.interpreter import Program
from perdure.scripts.pool import Pool
from perdure.scripts.values import to_json
from perdure.store.script_calls import Entry

START = datetime(2027, 1, 1, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def monty():
    with Pool().monty as opened:
        yield opened


class Course:
    """Plays the world: it performs open calls in a seeded order, and keeps the journal."""

    def __init__(self, monty, source, seed=0, crashes=False, earlier=(), most=None):
        program = Program(source, "{}", "seed", START, ZoneInfo("Europe/Berlin"))
        draw = random.Random(seed)
        reusable = reuse.reusable(replace(each, reused=True) for each in earlier)
        self.effects, self.journal, self.printed = [], [], ""
        waiting, past, results = {}, None, []
        while True:
            stretch = interpreter.advance(monty, program, past, results, reusable)
            waiting |= {each.key: each for each in stretch.made}
            self.printed += stretch.printed
            for entry in stretch.handed:
                waiting.pop(entry.key, None)
                self.journal.append(replace(entry, position=len(self.journal) + 1))
            if not stretch.paused or len(self.effects) == most:
                break
            made = waiting[draw.choice(list(waiting))]
            self.effects.append((made.function, made.arguments))
            is_failure = "fail" in made.arguments
            clock = START + timedelta(hours=len(self.journal) + 1)
            value = json.dumps(f"r{draw.randrange(3)}")
            results = [Entry(made.key, value, "RuntimeError" if is_failure else None, is_failure, clock)]
            past = list(self.journal) if crashes else stretch.paused
        self.error = stretch.error
        self.result = stretch.result and json.loads(stretch.result)


CALLS = st.sampled_from(
    [
        "await agent('same')",
        "await agent(str(seen[-2:]))",
        "await agent(str(random.random()))",
        "await tool('terminal', command=str(time.time()))",
        "await agent('fail')",
        "await wait_for('go')",
        "await ask(str(len(seen)))",
        "await sleep(60)",
        "await asyncio.sleep(0)",
        "await notify(datetime.datetime.now().isoformat())",
    ]
).map(lambda call: [f"seen.append({call})", "print(len(seen))"])


def indented(lines):
    return [f"    {line}" for line in lines]


def nest(block):
    def side_by_side(one, other):
        branches = ["async def one():", *indented(one), "async def other():", *indented(other)]
        return [*branches, "await asyncio.gather(one(), other(), one())"]

    return st.one_of(
        st.builds(lambda a, b: a + b, block, block),
        st.builds(lambda a: ["for _ in range(2):", *indented(a)], block),
        st.builds(lambda a, b: ["if seen[-1] == 'r0':", *indented(a), "else:", *indented(b)], block, block),
        st.builds(lambda a, b: ["try:", *indented(a), "except RuntimeError:", *indented(b)], block, block),
        st.builds(side_by_side, block, block),
    )


SCRIPTS = st.lists(st.recursive(CALLS, nest, max_leaves=4), min_size=1, max_size=3).map(
    lambda blocks: "\n".join(["import asyncio, datetime, random, time", "seen = ['']", *sum(blocks, []), "seen"])  # noqa: RUF017
)


@settings(max_examples=40)
@given(source=SCRIPTS, seed=st.integers(0, 99))
def test_a_crash_after_every_call_changes_neither_the_result_nor_the_effects(monty, source, seed):
    calm = Course(monty, source, seed)
    crashed = Course(monty, source, seed, crashes=True)
    assert calm.result or "RuntimeError" in calm.error
    assert vars(crashed) == vars(calm)


@settings(max_examples=25)
@given(source=SCRIPTS.filter(lambda source: "fail" not in source), seed=st.integers(0, 99))
def test_a_retry_of_an_unchanged_script_has_no_effect_and_the_same_result(monty, source, seed):
    first = Course(monty, source, seed)
    again = Course(monty, source, seed + 1, earlier=first.journal)
    assert (again.effects, again.result) == ([], first.result)


def test_a_retry_makes_only_the_calls_that_are_new_or_failed(monty):
    first = Course(monty, "a = await agent('a')\nb = await agent('b')\nawait agent('fail')")
    again = Course(
        monty, "await agent('new')\nawait agent('b')\nawait agent('a')\nawait agent('fail')", earlier=first.journal
    )
    assert [json.loads(arguments)["goal"] for _, arguments in again.effects] == ["new", "fail"]


def test_a_failure_before_an_equal_success_is_kept_so_that_nothing_succeeds_twice():
    def entry(key, failed):
        return Entry(key, "null", None, failed, START)

    earlier = [entry("a.0", True), entry("a.1", False), entry("a.2", True), entry("b.0", True)]
    assert list(reuse.reusable(earlier)) == ["a.0", "a.1"]


def test_the_clock_moves_only_with_results_and_is_in_the_users_zone(monty):
    source = """
from datetime import date, datetime, timezone
before = datetime.now()
await sleep("1h")
[before, datetime.now(), datetime.now(timezone.utc).hour, date.today()]"""
    assert Course(monty, source).result == ["2027-01-01T13:00:00", "2027-01-01T14:00:00", 13, "2027-01-01"]


def test_a_journal_that_the_script_no_longer_follows_is_an_error_and_performs_nothing(monty):
    journal = Course(monty, "await agent('a')\nawait agent('b')", most=1).journal
    program = Program("await agent('other')", "{}", "seed", START, ZoneInfo("UTC"))
    stretch = interpreter.advance(monty, program, journal, [], {})
    assert "no longer makes the calls" in stretch.error and not stretch.made


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = 1\n'a' * 10**9", "Line 2: It needs more than the 128 MB"),
        ("'a' * 11_000_000", "may have 10,000,000 characters"),
        ("a = ['x']\nfor _ in range(60):\n    a = [a, a]\na", "may have 10,000,000 characters"),
        ("await agent('a' * 11_000_000)", "may have 10,000,000 characters"),
        ("for n in range(10**9):\n    agent('a')", "Line 2: It has 25,000 calls open"),
        ("import time\nwhile time.time():\n    pass", "without waiting"),
        ("def f():\n    f()\nf()", "RecursionError"),
        ("x = 'é'\nawait sleep('soon')", "Line 2: ValueError: sleep: 'soon' is neither"),
        ("await agent('a', **{'colour': 1})", "colour"),
        ("from pathlib import Path\nPath('/etc/passwd').read_text()", "PermissionError"),
        ("[b'bytes']", "bytes is not JSON"),
    ],
)
def test_a_script_that_goes_too_far_ends_with_the_cause(monty, source, said):
    assert said in (Course(monty, source).error or "")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = 1\ndef f(:\n    pass", "line 2: SyntaxError"),
        ("await sleep(1)\nif inputs:\n    await agnet('x')", "line 3: Name `agnet`"),
        ("\nimport requests", "line 2: No module named 'requests'. A script can import asyncio"),
        ("import asyncio\nasyncio.Semaphore(3)", "line 2: module 'asyncio' has no attribute 'Semaphore'"),
        ("from datetime import UTC", "line 1: cannot import name 'UTC'"),
        ("x = 1\ninput('?')", "line 2: name 'input' is not defined"),
        ("sleep(5)", "line 1: `sleep` needs an `await`"),
        ("await agent('x', colour='red')", "line 1: Argument `colour`"),
        ("def f():\n    yield 1", "line 2: NotImplementedError"),
        ("import asyncio\nawait asyncio.gather(agent('x'), return_exceptions=True)", "line 2: gather has no"),
        ("import time\ntime.sleep(1)", "line 2: Use `await sleep"),
        (" \n", "empty"),
    ],
)
def test_a_mistake_is_refused_at_the_start_with_its_line(monty, source, said):
    with pytest.raises(UsageError) as refused:
        checking.require_sound(monty, source)
    assert said in str(refused.value)


def test_the_check_neither_runs_a_script_nor_minds_its_types(monty):
    source = f"""from __future__ import annotations
import {checking.IMPORTABLE}
x: int = map(str, filter(None, [__name__]))
while True:
    pass"""
    assert checking.require_sound(monty, source) is None


@given(
    st.recursive(
        st.none() | st.integers() | st.text('aé"\\'), lambda v: st.lists(v) | st.dictionaries(st.text("ab"), v)
    )
)
def test_json_passes_unchanged_up_to_the_limit(value):
    text = json.dumps(value, ensure_ascii=False)
    assert to_json(value, len(text)) == text
    with pytest.raises(LimitError):
        to_json(value, len(text) - 1)

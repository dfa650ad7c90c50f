"""What code checks of replays, of pairs of skills and of pairs of facts. None of it needs a stack."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.checkpoints.git_store import Entry
from perdure.learning import fact_pairs
from perdure.learning.replays import figures, judging
from perdure.learning.replays.judging import Work
from perdure.learning.skills import commands
from perdure.learning.trace import Step
from perdure.store.facts import FactRecord
from perdure.store.skill_tests import Case, SkillTestRecord, StoredReplay

SKILL = "Run `./ship --env production`, and `cat` the log."
SHIP = "./ship --env production"


def ran(command, code=0, output=""):
    return Step(command, "t", "terminal", {"command": command}, code == 0, output, code)


def work(*steps, reward=None, **files):
    return Work(steps, SKILL, {path: Entry("100644", blob) for path, blob in files.items()}, reward)


@pytest.mark.parametrize(
    ("past", "skill_succeeded", "judge"),
    [
        (work(ran(SHIP), log="a"), True, "files"),
        (work(ran(SHIP, 2), ran("make ship"), log="a"), False, "files"),
        (work(ran(SHIP, output="v7")), True, "output"),
        (work(ran(SHIP, 2), ran("./ship --help"), ran("cat log")), False, "exit_codes"),
        (work(), True, None),
    ],
)
def test_a_past_turn_is_the_measure_only_as_far_as_it_succeeded(past, skill_succeeded, judge):
    assert judging.judge_for(past, bool(past.files), skill_succeeded) == judge


@pytest.mark.parametrize(
    ("judge", "past", "replay", "success"),
    [
        ("check", work(reward=0), work(reward=1), True),
        ("check", work(reward=0.9), work(reward=0.4), False),
        ("check", work(reward=1), work(), False),
        ("files", work(log="a"), work(ran("make"), log="a"), True),
        ("files", work(log="a"), work(log="b"), False),
        ("files", work(log="a"), work(log="a", stray="c"), False),
        ("output", work(ran(SHIP, output="v7")), work(ran("./ship -e production", output="v7\n")), True),
        ("output", work(ran(SHIP, output="v7")), work(ran("echo v7", output="v7")), False),
        ("output", work(ran(SHIP)), work(ran("./ship --env staging")), False),
        ("exit_codes", work(ran(SHIP, 2)), work(ran("./ship production")), True),
        ("exit_codes", work(ran(SHIP, 2)), work(ran(SHIP, 2), ran("./ship production")), False),
        ("exit_codes", work(ran(SHIP, 2)), work(ran("./ship --help"), ran("cat log")), False),
    ],
)
def test_a_replay_is_judged_by_what_it_did(judge, past, replay, success):
    assert judging.judge(judge, past, replay).success == success


def test_the_same_commands_are_those_of_the_past_turn_and_no_others():
    past = work(ran(SHIP), log="monday")
    assert judging.ran_the_same_commands(past, work(ran("ls"), ran(SHIP), log="tuesday"))
    assert not judging.ran_the_same_commands(past, work(ran("echo 1 >log"), ran(SHIP), log="tuesday"))
    assert not judging.ran_the_same_commands(past, work(ran(SHIP), other="tuesday"))


def side(success=False, worked_around=False, same_commands=False):
    facts = {"success": success, "worked_around": worked_around, "same_commands": same_commands}
    return StoredReplay(**facts, why="", steps=1, tokens=1, cost=None)


@pytest.mark.parametrize(
    ("new", "old", "verdict"),
    [
        (side(True, worked_around=True), side(True), "worse"),
        (side(True, worked_around=True), side(worked_around=True), "better"),
        (side(same_commands=True), side(True, same_commands=True), "worse"),
        (side(same_commands=True), side(), "better"),
        (side(True), side(True), "same"),
        (side(), side(), "unknown"),
    ],
)
def test_the_verdict(new, old, verdict):
    unset = dict.fromkeys(["budget", "error", "finished_at"])
    test = SkillTestRecord.model_construct(
        id="t", name="s", version=2, baseline=1, created_at=datetime.now(UTC), **unset
    )
    about = {"turn_id": "t1", "request": "", "judge": "files", "skipped": "", "files_from": "own checkpoint"}
    case = Case.model_construct(**about, with_version=new, without_version=old)
    assert figures.report(test, [case]).verdict == verdict


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        ("Command: ./ship --env prod --app a", "Run `sudo sh ship --app=a --env 'prod' 2>&1 | tail -5`.", False),
        ("Command: ship <service>", "```\n$ ship {name}  # any of ours\ncurl localhost/health\n```", False),
        ("Command: ship a", "Ask before you release anything.", False),
        ("Command: ship a --env prod", "Command: ship a --env staging", True),
        ("Command: ship a", "Command: ship a --force", True),
        ("Command: move savings checking", "Command: move checking savings", True),
        ("`make build && ./ship-prod.sh`", "`make build && ./ship-staging.sh`", True),
        ("`cd prod && make ship`", "`cd staging && make ship`", True),
        ("Command: make ship", "Command: TARGET=staging make ship", True),
        ("Run ship --env prod, and wait.", "Run ship --env staging, and wait.", True),
        ('Call: http_request {"url": "http://a/x"}', 'Call: http_request {"url": "http://b/x"}', True),
    ],
)
def test_commands_that_differ_in_a_target_or_an_argument_keep_skills_apart(first, second, differ):
    assert commands.of_skill(first).differ_from(commands.of_skill(second)) == differ


def test_evidence_finds_a_command_in_plain_prose():
    prod, staging = (commands.of_skill(f"Run ship {to} now.", [f"Command: ship {to}"]) for to in ("prod", "staging"))
    assert prod.differ_from(staging)


bodies = st.lists(st.sampled_from([*"`'\"\\#;\n =", "```", "&&", "Command: ", "./a", "sh", "--b", "c"])).map("".join)


@given(bodies, bodies)
def test_no_skill_differs_from_itself_and_the_order_does_not_matter(first, second):
    one = commands.of_skill(first)
    other = commands.of_skill(second)
    assert not one.differ_from(one)
    assert one.differ_from(other) == other.differ_from(one)


@pytest.mark.parametrize(
    ("older", "newer", "said", "stands"),
    [
        ("Lives in Berlin", "Lives in Lisbon", "contradicting", True),
        ("Lives in Berlin", "lives in Berlin!", "contradicting", False),
        ("Is vegetarian", "Keeps to a vegetarian diet", "same", True),
        ("Likes coffee", "Does not like coffee", "same", False),
        ("Prefers tabs over spaces", "Prefers spaces over tabs", "same", False),
        ("The API is on port 8080", "The API listens on 8081", "same", False),
    ],
)
def test_code_checks_the_models_word_on_two_facts(older, newer, said, stands):
    pair = fact_pairs.Pair(FactRecord.model_construct(text=older), FactRecord.model_construct(text=newer))
    assert fact_pairs.checked(pair, said == "same", said == "contradicting") == (said if stands else None)

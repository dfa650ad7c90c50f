"""The format, the gate and the curator's plan, none of which needs a stack."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.core.errors import UsageError
from perdure.core.secrets import redact
from perdure.core.settings.learning import LearningSettings
from perdure.core.skills import format, sources
from perdure.learning import curation, gate, wording
from perdure.learning.skills import examples
from perdure.learning.trace import Step, Trace, UserMessage
from perdure.store.facts import FactRecord
from perdure.store.skill_records import SkillRecord

SKILL = "---\nname: trips\ndescription: Trip helper. Use when: booking a café\n---\nBefore, déjà vu\n---\nAfter\n"
NOW = datetime(2026, 6, 1, tzinfo=UTC)
VOCABULARY = ["bolt", "nut", "washer", "depot", "leeds", "invoice", "metric", "crate"]
phrases = st.lists(st.sampled_from(VOCABULARY), min_size=2, max_size=4).map(" ".join)
steps = st.builds(
    lambda n, command, ok, output: Step(f"c{n}", "t", "terminal", {"command": f"{command};"}, ok, output, int(not ok)),
    st.uuids(),
    phrases,
    st.booleans(),
    phrases,
)
traces = st.builds(
    lambda said, taken: Trace("t", tuple(UserMessage(n, "s", "t", text) for n, text in enumerate(said)), tuple(taken)),
    st.lists(phrases, max_size=3),
    st.lists(steps, max_size=4),
)


def test_a_colon_in_the_description_and_a_rule_in_the_body():
    skill = format.parse(SKILL)
    assert (skill.description, skill.body) == ("Trip helper. Use when: booking a café", "Before, déjà vu\n---\nAfter")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_skill_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    (tmp_path / "SKILL.md").write_bytes(SKILL.replace("\n", ending).encode(encoding))
    assert sources.read(str(tmp_path))[0].skill == format.parse(SKILL)


@given(st.lists(st.text("ab: -#'\"[]{}&*\n\\é\t|>") | st.text(), min_size=3, max_size=3))
def test_whatever_is_read_is_written_validly_and_reads_back(tmp_path_factory, texts):
    from skills_ref import validate

    try:
        skill = format.parse("---\nname: {}\ndescription: {}\nextra: {}\n---\nbody".format(*texts), "folder")
    except UsageError:
        return
    folder = tmp_path_factory.mktemp("skill") / skill.name
    folder.mkdir()
    (folder / "SKILL.md").write_text(format.render(skill))
    assert validate(folder) == []
    assert format.parse(format.render(skill)) == skill


@given(traces, phrases, st.just("") | phrases)
def test_a_fact_about_the_user_always_quotes_the_user(trace, text, quote):
    try:
        backing = gate.fact(trace, text, True, quote)
    except gate.Refusal:
        return
    assert backing.quote in trace.said[int(backing.source.removeprefix("message:"))].text
    spoken, shown = " ".join(said.text for said in trace.said), " ".join(step.output for step in trace.steps)
    assert not all(word in shown and word not in spoken for word in text.split())


@given(traces, st.data())
def test_a_skill_always_holds_a_step_that_succeeded_or_the_users_words(trace, data):
    lines = data.draw(st.lists(st.sampled_from([step.written for step in trace.steps] or ["none"]) | phrases))
    good = [step for step in trace.steps if step.ok]
    try:
        evidence = gate.new_skill(trace, "\n".join(lines))
    except gate.Refusal:
        assert not lines or not {*lines} <= {step.written for step in good}
    else:
        if evidence[0].source:
            assert wording.share("\n".join(lines), evidence[0].quote) >= 0.5
        else:
            assert {each.call for each in evidence} <= {s.id for s in good if s.command in "\n".join(lines)}


@given(st.integers(1, 200), st.integers(0, 200))
def test_no_patch_removes_most_of_a_skill(length, kept):
    step, lines = (
        Step("c", "t", "terminal", {"command": "a b"}, True, "", 0),
        [f"Line {n} of it" for n in range(length)],
    )
    before, after = "\n".join(lines), "\n".join([*lines[:kept], step.written])
    try:
        gate.patch(Trace("t", (), (step,)), before, after)
    except gate.Refusal:
        assert kept < length
    else:
        assert len(after) >= len(before) / 2


@given(phrases, st.sampled_from(["sk-" + "x" * 24, "password=hunter22", "Bearer abcdefghijklmnop12", "[redacted]"]))
def test_no_secret_passes(text, secret):
    gate.no_secrets(f"{text} --token $TOKEN", redact)
    with pytest.raises(gate.Refusal):
        gate.no_secrets(f"{text} {secret} {text}", redact)


@given(st.lists(st.tuples(phrases, phrases), min_size=1, max_size=8))
def test_examples_keep_the_latest_answer_to_each_request(taught):
    body = "- A rule"
    for request, command in taught:
        body = examples.with_example(body, examples.Example(request, (f"Command: {command}",)))
    prose, kept = examples.split(body)
    assert prose == "- A rule"
    assert sorted((each.request, each.steps[0][9:]) for each in kept) == sorted(dict(taught).items())


moments = st.integers(0, 120).map(lambda days: NOW - timedelta(days))
origins = st.sampled_from(["agent", "agent", "user", "import"])
alike = st.sampled_from(["bolt nut", "nut bolt", "the bolt nuts", "depot"])
skill_rows = st.fixed_dictionaries(
    {
        "origin": origins,
        "state": st.sampled_from(["active", "active", "stale", "archived", "inactive"]),
        "pinned": st.booleans(),
        "description": alike,
        "body": alike,
        "touched_at": moments,
        "successes": st.integers(0, 12),
    }
)
fact_rows = st.fixed_dictionaries(
    {
        "origin": origins,
        "text": alike,
        "kind": st.sampled_from(["user", "fact"]),
        "project": st.sampled_from(["", "/a"]),
        "confidence": st.floats(0, 1),
        "reinforced_at": moments,
    }
)


@given(st.lists(skill_rows, max_size=12), st.lists(fact_rows, max_size=8), st.integers(0, 120), st.integers(1, 8))
def test_the_curators_invariants(skills, facts, days, cap):
    skills = [
        SkillRecord.model_construct(**row, id=n, name=f"s{n}", version=1, judged=12, files={}, front={})
        for n, row in enumerate(skills)
    ]
    facts = [FactRecord.model_construct(**row, id=n, state="active") for n, row in enumerate(facts)]
    in_use = [(NOW - timedelta(n)).date() for n in range(days)]
    duplicates = [skills[n : n + 3] for n in range(len(skills) - 1)]
    snapshot = curation.LibrarySnapshot(skills, facts, in_use, {"s1", "s4"}, duplicates=duplicates)
    moves = curation.plan(snapshot, LearningSettings(curator_changes=cap))
    touched = [row for move in moves for row in move.rows]
    assert len(moves) <= cap and len({id(row) for row in touched}) == len(touched)
    assert all(row.origin == "agent" and not getattr(row, "pinned", False) for row in touched)
    assert not {getattr(row, "name", None) for row in touched} & {"s1", "s4"}
    for move in moves:
        if move.action == "skill archived":
            assert days >= 30 and NOW - move.row.touched_at >= timedelta(30)
        if move.action == "fact merged":
            assert move.row.project == move.into.project
            assert wording.stems(move.row.text) == wording.stems(move.into.text)


@given(st.lists(phrases, min_size=1), st.lists(phrases, min_size=1))
def test_a_merge_loses_nothing(kept, other):
    merged = curation.merged_body("\n\n".join(kept), "\n\n".join(other))
    assert all(paragraph in merged for paragraph in (*kept, *other))

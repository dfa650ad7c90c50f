"""Reading a memory file, and telling what was done to it. These need no stack."""

import re
import textwrap
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.core.errors import UsageError
from perdure.core.text import decode
from perdure.learning.mirror import memory_edits, memory_format
from perdure.store.mirror import MirroredFact

MEMORY = memory_format.FILES[1]


def fact(number, text, **more):
    row = MirroredFact(number, "fact", "", text, "user:x", "active", None, datetime(2026, 3, 1, tzinfo=UTC))
    return replace(row, **more)


FACTS = [
    fact(1, "The office is in Berlin"),
    fact(2, "Zoë’s café opens at nine, and the snake_case rule holds for every name in the billing service"),
    fact(3, "A list:\n- one\n# two <!-- three", kind="note"),
    fact(4, "東京 has the backups", project="/srv/shop"),
]
TEXT = memory_format.render(MEMORY, FACTS)


def edits_in(text, facts=FACTS, shown=FACTS):
    document = memory_format.parse(MEMORY, text)
    memory_format.check(text, document)
    is_known = document.revision == memory_format.revision_of(MEMORY, shown)
    return memory_edits.find(MEMORY, document, [each.id for each in shown] if is_known else None, facts)


def summary(edits):
    written = [(each.line.text, each.replaces and each.replaces.id) for each in edits.written]
    return written, [each.id for each in edits.retired], [each.fact.id for each in edits.moved]


def without_line(text, word):
    return "".join(line for line in text.splitlines(keepends=True) if word not in line)


def wrapped(indent):
    def save(text):
        lines = [textwrap.fill(line, 30, subsequent_indent=indent) for line in text.split("\n")]
        return "\n".join(lines).replace(f"\n{indent}# two", " # two").encode()

    return save


SAVED = {
    "as it is": str.encode,
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252", "replace"),
    "stars": lambda text: re.sub("(?m)^- ", "*   ", text).encode(),
    "dots": lambda text: re.sub("(?m)^- ", "•\t", text).encode(),
    "numbers": lambda text: re.sub("(?m)^- ", "1. ", text).encode(),
    "no bullets": lambda text: re.sub("(?m)^- ", "", text).encode(),
    "wrapped": wrapped("  "),
    "wrapped with no indent": wrapped(""),
    "no final newline": lambda text: text.rstrip().encode(),
    "escaped": lambda text: text.replace("_", "\\_").replace(", #", ", \\#").encode(),
    "front matter": lambda text: f"---\ntags:\n  - notes\n---\n{text}".encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_how_a_file_is_saved_makes_no_difference(save):
    assert not edits_in(decode(save(TEXT)))
    edited = without_line(TEXT.replace("Berlin", "Lisbon"), "A list") + "- The printer on the second floor is broken\n"
    written = [("The office is in Lisbon", 1), ("The printer on the second floor is broken", None)]
    assert summary(edits_in(decode(save(edited)))) == (written, [3], [])


@given(st.lists(st.text(min_size=1) | st.text("-#<!>()0, \n`*", min_size=1), max_size=5), st.text("/a #\n", max_size=6))
def test_a_file_that_was_just_written_holds_no_edit(texts, folder):
    facts = [fact(n, text, project=f"/{folder}" * (n % 2)) for n, text in enumerate(texts, 1)]
    assert not edits_in(memory_format.render(MEMORY, facts), facts, facts)


def test_a_file_cut_at_any_character_changes_nothing():
    for end in range(len(TEXT)):
        assert summary(edits_in(TEXT[:end])) == ([], [], []), TEXT[:end]


def test_a_fact_wrapped_before_a_dash_is_still_one():
    facts = [fact(1, "The backups – all of them – run at night")]
    assert not edits_in(memory_format.render(MEMORY, facts).replace(" – ", "\n  – "), facts, facts)


def test_a_line_typed_anew_supersedes_its_like_and_a_copied_one_is_new():
    line = memory_format.line_of(FACTS[0])
    assert summary(edits_in(TEXT.replace(line, "- The office is in Bern"))) == ([("The office is in Bern", 1)], [], [])
    assert summary(edits_in(TEXT.replace(line, "- Lunch at one"))) == ([("Lunch at one", None)], [1], [])
    assert not edits_in(TEXT.replace(line, "- The office is in Berlin"))
    copied = TEXT.replace(line, f"{line.replace('office', 'depot')}\n{line}")
    assert summary(edits_in(copied)) == ([("The depot is in Berlin", None)], [], [])


def test_a_heading_sets_the_project_but_not_for_an_appended_line():
    edits = edits_in(TEXT.replace("- 東京", "- Uses make\n- 東京") + "Uses vim\nUses zsh\n")
    projects = {each.line.text: each.line.section.project for each in edits.written}
    assert projects == {"Uses make": "/srv/shop", "Uses vim": "", "Uses zsh": ""}
    assert summary(edits_in(without_line(TEXT, "## In"))) == ([], [], [4])


def test_an_old_copy_retires_nothing_that_it_never_had_and_restores_nothing():
    now = [replace(FACTS[0], state="inactive"), *FACTS[1:], fact(5, "Newer")]
    assert not edits_in(TEXT, now)


def test_both_sides_of_a_conflict_are_kept():
    now = [replace(FACTS[0], state="superseded", successor=5), *FACTS[1:], fact(5, "The office is in Porto")]
    changed = edits_in(TEXT.replace("Berlin", "Lisbon"), now)
    assert summary(changed) == ([("The office is in Lisbon", None)], [], []) and changed.written[0].conflict
    removed = edits_in(without_line(TEXT, "Berlin"), now)
    assert not removed.retired and removed.conflicts


def test_a_second_save_from_an_editor_that_did_not_reload_goes_on_from_the_first():
    source = memory_edits.source_of(MEMORY, memory_format.parse(MEMORY, TEXT))
    saved = [fact(5, "The office is in Lis", source=source), fact(6, "Lunch is at", source=source)]
    now = [replace(FACTS[0], state="superseded", successor=5), *FACTS[1:], *saved]
    assert not edits_in(TEXT.replace("Berlin", "Lis") + "- Lunch is at\n", now)
    edits = edits_in(TEXT.replace("Berlin", "Lisbon") + "- Lunch is at one\n", now)
    assert summary(edits) == ([("The office is in Lisbon", 5), ("Lunch is at one", 6)], [], [])
    assert not any(each.conflict for each in edits.written)


def test_erasing_a_fact_leaves_its_twin_in_another_project():
    twins = [fact(1, "Uses make"), fact(2, "Uses make", project="/srv")]
    text = memory_format.render(MEMORY, twins)
    assert memory_format.without(MEMORY, f"{text}* Uses\n  make\n", twins[:1]) == without_line(text, "#1)")


def test_the_ids_in_another_homes_file_mean_nothing():
    theirs = memory_format.render(MEMORY, [fact(1, "Rent is due monthly")])
    edits = edits_in(theirs)
    assert summary(edits) == ([("Rent is due monthly", None)], [], []) and edits.missing == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\0\0\0", "not text"), ("<<<<<<< HEAD\n", "merge"), ("{\\rtf1 a}", "rich text"), ("a" * 20_001, "20,000")],
    ids=["zeros", "merge", "rich text", "long"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        edits_in(text)

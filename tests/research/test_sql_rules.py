"""The judge, the split and the intervals of `eval learning --sql`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.core.errors import UsageError
from perdure.research.sql import dataset, judge
from perdure.research.sql.dataset import Question, Split
from perdure.research.sql.intervals import critical_t, estimate
from tests.support.sql_folder import write_folder

CELLS = st.none() | st.integers(-3, 3) | st.floats(allow_nan=False) | st.text("ab1.", max_size=3)
TABLES = st.integers(1, 5).flatmap(lambda width: st.lists(st.tuples(*[CELLS] * width), min_size=1, max_size=6))


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "sql", ["bees", "kilns", "oars"], questions=6)


@given(TABLES, st.randoms())
def test_the_order_of_columns_never_counts_and_an_extra_row_always_does(rows, draw):
    order = draw.sample(range(len(rows[0])), len(rows[0]))
    moved = [[row[position] for position in order] for row in rows]
    assert judge.same_rows(moved, rows, ordered=True)
    assert judge.same_rows(moved[::-1], rows, ordered=False)
    assert not judge.same_rows([*moved, moved[0]], rows, ordered=False)


@pytest.mark.parametrize(
    ("rows", "right", "same"),
    [
        ([[2.0, "7"]], [[2, 7]], True),
        ([[0.1 + 0.2]], [[0.3]], True),
        ([[0.33]], [[1 / 3]], False),
        ([["007"]], [[7]], False),
        ([[2**60 + 1]], [[2**60]], False),
        ([[None]], [[0]], False),
        ([[1, "a"]], [[1]], False),
        ([[1, "b"], [2, "a"]], [[1, "a"], [2, "b"]], False),
        ([[1], [1], [2]], [[1], [2], [2]], False),
    ],
)
def test_values_are_compared_by_what_they_mean(rows, right, same):
    assert judge.same_rows(rows, right, ordered=False) is same


@pytest.mark.parametrize(
    ("right", "answer", "accepted"),
    [
        ("SELECT n FROM bees_log", "SELECT n FROM bees_log ORDER BY n DESC;", True),
        ("SELECT n FROM bees_log ORDER BY n", "SELECT n FROM bees_log ORDER BY n DESC", False),
        ("SELECT n FROM (SELECT n FROM bees_log ORDER BY n)", "SELECT n FROM bees_log ORDER BY n DESC", True),
        ("SELECT n FROM bees_log WHERE n <> 'order by'", "SELECT n FROM bees_log ORDER BY n DESC", True),
        ("SELECT count(*) FROM bees_log", "SELECT max(n) + 1 FROM bees_log", True),
        ("SELECT count(*) FROM bees_log", "SELECT 6", False),
        ("SELECT n FROM bees_log WHERE n < 0", "", False),
        ("SELECT n FROM bees_log WHERE n < 0", "DELETE FROM bees_log", False),
        ("SELECT 1", "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT n FROM r", False),
    ],
)
def test_a_query_is_judged_by_its_rows(folder, right, answer, accepted):
    [database] = dataset.load(folder, ["bees"], Split(1, 1, 1))
    assert database.accepts(Question(db="bees", question="?", sql=right), answer) is accepted


def test_the_judge_writes_no_file(folder):
    with pytest.raises(judge.QueryError):
        judge.run(folder / "bees.sqlite", f"VACUUM INTO '{folder}/copy'")
    assert not (folder / "copy").exists()


def test_a_larger_test_keeps_the_split_and_a_repeated_query_is_never_unseen(folder):
    with (folder / "questions.jsonl").open("a") as file:
        print(json.dumps({"db": "bees", "question": "Again?", "sql": "select n from bees_log where n = 0;"}), file=file)
    [small] = dataset.load(folder, ["bees"], Split(1, 2, 2))
    [large, *others] = dataset.load(folder, [], Split(1, 2, 100))
    assert small.experience == large.experience
    assert small.unseen == large.unseen[:2]
    assert len({*large.experience, *large.unseen}) == 2 + len(large.unseen) == 6
    assert dataset.load(folder, ["bees"], Split(2, 2, 100))[0].unseen != large.unseen
    assert [len(group) for group in dataset.groups([large, *others, large, large])] == [2, 3]


@pytest.mark.parametrize(
    ("file", "text", "problem"),
    [
        ("questions.jsonl", None, "There is no file .*questions.jsonl"),
        ("questions.jsonl", '{"db": "bees", "question": "Why?"}', "line 1: sql"),
        ("questions.jsonl", '{"db": "../bees", "question": "Why?", "sql": "SELECT 1"}', "line 1: db"),
        ("questions.jsonl", '{"db": "bees", "question": "Why?", "sql": "SELECT 1"}', "none is left for the test"),
        ("oars.sqlite", None, "there is no file .*oars.sqlite"),
        ("oars.sqlite", "a,b", "is not a SQLite database"),
        ("oars.sqlite", "SQLite format 3\0", "The right query for .* fails"),
    ],
)
def test_a_bad_folder_is_explained(folder, file, text, problem):
    (folder / file).unlink()
    if text:
        (folder / file).write_text(text)
    with pytest.raises(UsageError, match=problem):
        dataset.load(folder, [], Split(1, 1, 1))


def test_the_interval_matches_the_tables_of_t():
    assert [critical_t(freedom) for freedom in (1, 7, 9, 120)] == pytest.approx([12.706, 2.365, 2.262, 1.980], abs=2e-3)
    assert estimate([1, 2, 3]).interval == pytest.approx((-0.484, 4.484), abs=1e-3)
    assert estimate([1]).interval is None

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.learning.form import Lesson
from perdure.learning.skills import examples
from perdure.learning.trace import UserMessage

STOCK = "Request: Add 5 bolts to the stock.\nCommand: tally put --item bolts --qty 5"


@pytest.mark.parametrize(
    ("request_", "shown"),
    [
        ("Add 12 washers to the stock.", "Add 12 washers to the stock.\nCommand: tally put --item washers --qty 12"),
        ("Please add 7 bolts for me", "Add 7 bolts to the stock.\nCommand: tally put --item bolts --qty 7"),
        # Another task gets a true example, and no claim that the command does it.
        ("Remove 3 nuts from the stock.", "Add 5 bolts to the stock.\nCommand: tally put --item bolts --qty 5"),
        ("Add 2 red or green nuts to the stock.", "Add 5 bolts to the stock.\nCommand: tally put --item bolts --qty 5"),
    ],
)
def test_an_example_takes_the_requests_values_only_where_they_are_clear(request_, shown):
    assert examples.nearest(STOCK, request_, 3) == f"Request: {shown}"


def test_a_word_that_only_happens_to_line_up_is_no_value():
    body = "Request: Page the kelp team.\nCommand: pager kelp"
    assert examples.nearest(body, "Team fern has to be paged right now.", 3) == body


def test_the_program_is_never_a_value():
    body = "Request: Use cat on notes\nCommand: cat notes"
    assert examples.nearest(body, "Use shred on notes", 3) == body


@given(st.text(max_size=30), st.text(max_size=30))
def test_no_request_changes_the_shape_of_a_command(one, other):
    shown = examples.nearest(STOCK, f"Add {one} {other} to the stock.", 3).partition("\nCommand: ")[2]
    words = shlex.split(shown)
    assert len(words) == 6 and words[:3] == ["tally", "put", "--item"] and not {*shown} & {*";&|$`<>()*'\"\n"}


def test_a_bare_rejection_is_no_rule():
    said = UserMessage(2, "s", "t", "No, that is not how we count stock here. Quantities always go by the dozen.")
    assert Lesson(UserMessage(1, "s", "t", "Add bolts"), (), (said,)).rules == ["Quantities always go by the dozen."]

"""A change to the task list loses no item, and nothing of one."""

import pytest

from perdure.tools.builtin.planning import Item, render_todo, updated_todo
from perdure.tools.tool import ToolError

KEPT = [{"id": "1", "content": "a", "status": "completed"}, {"id": "3", "content": "c", "status": "in_progress"}]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([Item(id=1, content="A")], "1. [completed] A\n3. [in_progress] c"),
        ([Item(content="c", status="completed")], "1. [completed] a\n3. [completed] c"),
        ([Item(content="d")], "1. [completed] a\n3. [in_progress] c\n4. [pending] d"),
        (
            [Item(content="e"), Item(id=4, content="d")],
            "1. [completed] a\n3. [in_progress] c\n5. [pending] e\n4. [pending] d",
        ),
        ([Item(id=0, content="z")], "1. [completed] a\n3. [in_progress] c\n0. [pending] z"),
    ],
    ids=["reworded", "by content", "after a gap", "before a given id", "zero"],
)
def test_a_merge_changes_only_what_it_names_even_when_it_is_repeated(changes, expected):
    merged = updated_todo(KEPT, changes)
    assert render_todo(merged) == expected
    assert updated_todo(merged, changes) == merged


@pytest.mark.parametrize(
    ("changes", "cause"),
    [([Item(id=2, status="completed")], "needs content"), ([Item(id=5, content="x"), Item(id="5")], "same id")],
)
def test_a_change_that_would_leave_a_blank_item_or_drop_one_is_refused(changes, cause):
    with pytest.raises(ToolError, match=cause):
        updated_todo(KEPT, changes)

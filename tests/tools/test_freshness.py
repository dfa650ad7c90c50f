"""The model does not overwrite a change that it has not seen."""

import pytest

from perdure.core import ids
from perdure.tools import risk
from perdure.tools.risk.effects import Surroundings
from tests.support.model import call, calls, echo_results, sh

READ = call("read_file", path="notes")
WRITE = call("write_file", path="notes", content="the model's\n")
CHANGED = "has changed since you last read or wrote it"


def script(code):
    return call("execute_code", code=f"from perdure_tools import *\n{code}")


@pytest.fixture
def notes(agent):
    (agent.workspace / "notes").write_text("one\ntwo\n")
    (agent.workspace / "other").write_text("other\n")
    return agent.workspace / "notes"


def after_an_edit(file, step):
    """The user adds a line while the model thinks of this step."""

    def respond(_):
        with file.open("a") as opened:
            opened.write("the user's\n")
        return step

    return respond


def test_a_write_is_refused_across_a_restart_until_the_file_is_read_again(agent, model, notes):
    model.script(READ, echo_results)
    session = agent.run().session
    agent.stack.kill("worker")
    branch = agent.client.request("POST", f"/v1/sessions/{session}/branch", {})["id"]
    refused, again = agent.use(after_an_edit(notes, WRITE), WRITE, session=session)
    assert CHANGED in refused and CHANGED in again
    assert CHANGED in agent.use(WRITE, session=branch)[0]
    assert notes.read_text() == "one\ntwo\nthe user's\n"
    agent.use(READ, WRITE, session=session)
    assert notes.read_text() == "the model's\n"


@pytest.mark.parametrize(
    "steps",
    [
        [call("write_file", path="./notes", content="x")],
        [call("copy_file", path="other", destination="notes")],
        [call("delete_file", path="notes")],
        [script("write_file('notes', 'x')")],
        [call("patch", path="notes", old_string="one", new_string="1"), WRITE],
        [sh("echo more >> notes"), WRITE],
        [call("read_file", path="notes", limit=1), WRITE],
        [script("write_file('notes', read_file('notes') + 'more')"), WRITE],
    ],
    ids=["write", "copy", "delete", "script", "patch", "append", "page", "script's read"],
)
def test_nothing_else_loses_the_users_edit(agent, notes, steps):
    results = agent.use(READ, after_an_edit(notes, steps[0]), *steps[1:])
    assert [CHANGED in result for result in results] == [False] * len(steps) + [True]
    assert "the user's" in notes.read_text()


def test_a_file_that_was_written_moved_or_found_missing_counts_as_seen(agent, notes):
    moved = agent.workspace / "moved"
    results = agent.use(
        WRITE,
        call("move_file", path="notes", destination="moved"),
        after_an_edit(moved, call("write_file", path="moved", content="x")),
        call("read_file", path="new"),
        after_an_edit(agent.workspace / "new", call("write_file", path="new", content="x")),
    )
    assert CHANGED in results[2] and CHANGED in results[4]


def test_a_page_is_enough_once_the_model_has_been_told(agent, notes):
    page = call("read_file", path="notes", limit=1)
    _, refused, _, written = agent.use(page, after_an_edit(notes, WRITE), page, WRITE)
    assert CHANGED in refused and written.startswith("Wrote")


def test_the_models_own_changes_are_no_obstacle(agent, notes):
    own = [
        call("patch", path="notes", old_string="one", new_string="1"),
        call("undo_edit"),
        call("copy_file", path="other", destination="notes"),
        call("delete_file", path="notes"),
        sh("echo more >> notes"),
        sh("sed -i s/model/agent/ notes other"),
        sh("rm notes"),
        script("write_file('notes', read_file('notes') * 2)\nwrite_file('notes', 'again')"),
        script("open('notes', 'w').write('plain Python')"),
    ]
    writes = [call("write_file", path="notes", content=f"the model's {number}\n") for number in range(len(own))]
    results = agent.use(READ, *(step for pair in zip(own, writes, strict=True) for step in pair))
    assert not [result for result in results if "Error" in result]


@pytest.mark.parametrize(
    ("on_disk", "outcome", "kept"),
    [("one\ntwo\n", "Wrote", "planned"), ("planned", "Wrote", "planned"), ("the user's", CHANGED, "the user's")],
    ids=["before the write", "after the write", "edited meanwhile"],
)
def test_a_retry_after_a_crash_finishes_its_write_unless_the_user_came_between(
    agent, model, notes, on_disk, outcome, kept
):
    """The question holds the step up, while the write after it is given the plan that a first attempt leaves."""
    write = {"path": "notes", "content": "planned"}
    model.script(READ, calls(("clarify", {"question": "Go on?"}), ("write_file", write)), echo_results)
    turn = agent.submit()
    question = agent.approval()
    agent.sql(
        "INSERT INTO edits (owner, session_id, call_id, path, before, after) VALUES (%s, %s, %s, %s, %s, %s)",
        *(agent.owner, turn.session, ids.call_id(turn.turn, 2, 1), str(notes), b"one\ntwo\n", b"planned"),
    )
    notes.write_text(on_disk)
    agent.client.approve(question["id"])
    assert outcome in agent.wait(turn).reply
    assert notes.read_text() == kept


def test_only_a_command_that_names_a_file_as_its_target_has_written_it():
    def written(command):
        return set(risk.read_command(command, Surroundings("/w")).written)

    assert not written("pytest a.py 2>&1 >/dev/null; cat b")
    assert written("cat > a <<EOF\nx\nEOF\nperl -pi -e s/x/y/ b; git restore c") == {"/w/a", "/w/b", "/w/c"}
    assert risk.written_by_python("open('a'); open('w'); open('b', mode='ab'); Path('c').write_text('d')") == ["b", "c"]

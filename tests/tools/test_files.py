import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.tools.editing import patching
from perdure.tools.tool import ToolError
from tests.support.model import call, calls, sh


def test_any_name_can_be_written_and_read(agent):
    names = ["a b/c.txt", "-rf", "$(touch x)'\"*", "line\nbreak", "北京.md"]
    writes = calls(*(("write_file", {"path": name, "content": "é\n"}) for name in names))
    reads = calls(*(("read_file", {"path": name}) for name in names))
    agent.use(writes, reads)
    assert agent.model.requests[-1].results == ["é"] * len(names)
    assert [(agent.workspace / name).read_text() for name in names] == ["é\n"] * len(names)


def test_paths_follow_the_shells_directory(agent):
    agent.use(sh("mkdir d; cd d"), call("write_file", path="f", content="x"))
    assert (agent.workspace / "d/f").exists()


def test_reading_pages_and_explains_what_it_cannot_read(agent):
    (agent.workspace / "lines").write_text("a\r\nb\r\nc\r\n", encoding="utf-16")
    (agent.workspace / "binary").write_bytes(b"\x7fELF\0\0")
    reads = [{"path": "lines", "offset": 2, "limit": 1}, {"path": "binary"}, {"path": "none"}, {"path": "."}, {}]
    page, binary, missing, folder, invalid = agent.use(*(call("read_file", **each) for each in reads))
    assert page == "b\n[Lines 2 to 2 of 3. For more, read_file with offset=3.]"
    assert "binary" in binary and "no file" in missing and "folder" in folder and "path: Field required" in invalid


def test_a_patch_keeps_the_mode_the_line_ends_and_foreign_bytes(agent):
    script = agent.workspace / "run"
    script.write_bytes(b"caf\xe9\r\none\r\ntwo\r\n")
    script.chmod(0o755)
    agent.tool("patch", path="run", old_string="one\ntwo", new_string="1\n2")
    assert (script.read_bytes(), script.stat().st_mode & 0o777) == (b"caf\xe9\r\n1\r\n2\r\n", 0o755)


def test_search_finds_content_and_names_but_skips_secrets(agent):
    for name in ("src/a.py", "src/b.txt", ".env", ".git/x"):
        (agent.workspace / name).parent.mkdir(exist_ok=True)
        (agent.workspace / name).write_text("first\nport 8080\n")
    searches = [
        {"pattern": r"port \d+"},
        {"pattern": "**/*.py", "target": "files"},
        {"pattern": "("},
        {"pattern": "zz"},
    ]
    content, names, invalid, none = agent.use(*(call("search_files", **each) for each in searches))
    assert sorted(content.splitlines()) == ["src/a.py:2:port 8080", "src/b.txt:2:port 8080"]
    assert names == "src/a.py" and none.startswith("No matches. Files that may hold secrets")
    assert invalid.startswith("Error")


def test_the_task_list_merges_by_id(agent):
    first = call("todo", todos=[{"content": "a"}, {"content": "b"}])
    update = call("todo", todos=[{"id": 2, "status": "completed"}], merge=True)
    assert agent.use(first, update, call("todo"))[2] == "1. [pending] a\n2. [completed] b"


def test_an_unknown_tool_gets_the_near_match(agent):
    assert "did you mean 'read_file'" in agent.tool("read file", path="x")


def test_a_patch_forgives_indentation():
    assert (
        patching.replace("if a:\n    b()\n    c()\n", "b()\nc()", "if d:\n    e()", False)
        == "if a:\n    if d:\n        e()\n"
    )


@pytest.mark.parametrize(("old", "message"), [("a", "2 times"), ("prnt(1)", "nearest line is: print"), ("", "empty")])
def test_an_unclear_patch_is_refused(old, message):
    with pytest.raises(ToolError, match=message):
        patching.replace("a\na\nprint(1)\n", old, "x", False)


@given(st.text("ab \n"), st.text("ab \n"), st.text("xy \n"))
def test_a_patch_changes_nothing_around_its_target(before, after, new):
    assert patching.replace(f"{before}TARGET{after}", "TARGET", new, False) == before + new + after

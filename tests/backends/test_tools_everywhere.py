"""The tools that are written on top of a backend, away from this machine's own shell."""

from tests.support.model import call


def test_file_and_code_tools_need_only_busybox(agent):
    agent.work_on("docker")
    _, _, _, _, _, tree, found, info, defined, used, processes, machine, python = agent.use(
        call("write_file", path="src/a.py", content="def total():\n    pass\ntotal()\n"),
        call("copy_file", path="src/a.py", destination="b.txt"),
        call("move_file", path="b.txt", destination="c.txt"),
        call("delete_file", path="c.txt"),
        call("undo_edit"),
        call("list_tree"),
        call("glob", pattern="**/*.py"),
        call("file_info", path="c.txt"),
        call("find_definition", symbol="total", file_glob="*.py"),
        call("find_references", symbol="total", file_glob="*.py"),
        call("list_processes"),
        call("environment_info"),
        call("execute_code", code="print(1)"),
    )
    assert (tree, found) == ("c.txt\nsrc/\n  a.py", "src/a.py") and "lines: 3" in info and "modified: 2" in info
    assert (defined, used) == ("src/a.py:1:def total():", "src/a.py:3:total()")
    assert processes.splitlines()[1].split()[0] == "1" and "backend: docker" in machine
    assert "This needs Python" in python


def test_python_tools_work_over_ssh(agent):
    agent.work_on("ssh")
    code = "from perdure_tools import *\nwrite_file('f', 'far')\nprint(open('f').read(), read_file('f'))"
    printed, _, value, _, rows = agent.use(
        call("execute_code", code=code),
        call("python_repl", code="x = 41"),
        call("python_repl", code="x + 1"),
        call("python_repl", reset=True),
        call("sqlite_execute", path="a.db", sql="SELECT 7 AS n"),
    )
    assert printed.endswith("far far\n") and value.endswith("42\n") and "[7]" in rows
    assert not (agent.workspace / "f").exists()

"""What is paged or clipped for a model reaches a script whole, or as an error."""

import sqlite3
import subprocess

from tests.support.model import call, echo_results, say


def run(agent, code):
    return agent.tool("execute_code", code=f"from perdure_tools import *\nimport perdure_tools as tools\n{code}")


def test_a_file_that_is_read_and_written_is_copied_whole(agent):
    contents = {
        "long": "".join(f"line {number}\n" for number in range(7000)).encode(),
        "windows": b"a\r\nb\r\n",
        "unended": "é\n\nz".encode(),
        "empty": b"",
    }
    for name, content in contents.items():
        (agent.workspace / name).write_bytes(content)
    code = f"""
for name in {list(contents)}:
    write_file(name + ".copy", read_file(name))
page = read_file("long", offset=3, limit=2)
print(repr(page), page.total_lines, len(read_file("long", offset=1001).splitlines()))
"""
    assert run(agent, code) == "'line 2\\nline 3\\n' 7000 6000\n"
    assert {name: (agent.workspace / f"{name}.copy").read_bytes() for name in contents} == contents


def test_lists_and_their_lines_are_whole(agent):
    for number in range(350):
        (agent.workspace / f"{number}.txt").write_text(f"needle {'x' * 500} end\n")
    code = """
found = search_files("needle").splitlines()
print(len(found), all(line.endswith("end") for line in found))
lists = search_files("*.txt", "files"), tools.glob("*.txt"), tools.list_tree(), tools.glob("*.txt", limit=3)
print([len(each.splitlines()) for each in lists])
"""
    notice, *printed = run(agent, code).splitlines()
    assert printed == ["350 True", "[350, 350, 350, 3]"]
    assert "glob had more entries than the limit of 3" in notice


def test_rows_and_git_output_are_whole(agent):
    with sqlite3.connect(agent.workspace / "a.db") as db:
        db.execute("CREATE TABLE t (text)")
        db.executemany("INSERT INTO t VALUES (?)", [("x" * 30_000,), *[("y",)] * 400])
    (agent.workspace / "lines").write_text("line\n" * 300)
    commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m"
    history = f"git init -q; git add lines; for n in $(seq 25); do {commit} $n; done"
    subprocess.run(history, shell=True, cwd=agent.workspace, check=True)
    code = """
import json
rows = [json.loads(line) for line in tools.sqlite_query("a.db", "SELECT * FROM t").splitlines()]
print(len(rows), len(rows[1][0]), len(tools.git_log().splitlines()), len(tools.git_blame("lines").splitlines()))
tools.sqlite_query("a.db", "SELECT 1 FROM t a, t b")
"""
    result = run(agent, code)
    assert result.startswith("402 30000 25 300\n")
    assert "a script may get 100,000 rows" in result


def test_a_commands_output_is_whole_up_to_a_stated_limit(agent):
    code = """
print(len(terminal("yes 123456789 | head -c 9000000")))
started = terminal("read go; seq 20000", background=True)
name = started.partition(" id ")[2].partition(".\\n")[0]
process("submit", name)
print(process("wait", name).split()[0], len(process("log", name).splitlines()))
terminal("head -c 20000001 /dev/zero")
"""
    result = run(agent, code)
    assert result.startswith("9000000\n1 20000\n")
    assert "The command ran (exit code 0), but wrote more than the 20,000,000 bytes" in result


def test_the_answers_of_sub_agents_are_whole(agent, model):
    code = "from perdure_tools import delegate_task\nprint(delegate_task(goal='Write at length').count('word'))"
    script = call("execute_code", code=code)
    model.script(lambda request: say("word " * 20_000) if "at length" in request.user else script, echo_results)
    assert agent.run().reply == "20000\n"


def test_text_that_could_not_be_handed_over_as_it_is_is_not_saved(agent):
    (agent.workspace / "secret").write_text(f"token = ghp_{'a1' * 18}\n")
    (agent.workspace / "nul").write_text("text\n" * 2000 + "\0")
    code = """
for name in ("secret", "nul"):
    try:
        write_file("copy", read_file(name))
    except ToolError as error:
        print(error)
"""
    secret, nul = run(agent, code).splitlines()
    assert "blanked out a secret" in secret and "bytes that are not text" in nul
    assert not (agent.workspace / "copy").exists()

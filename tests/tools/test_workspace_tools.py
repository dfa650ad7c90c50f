"""The tools that work on the sandbox's files, each through a turn."""

import base64
import hashlib
import os
import sqlite3
import subprocess
import sys

from tests.support.model import call, calls, echo_results, sh

DENY = {"risky": "deny"}


def lay_out(agent, files):
    for name, text in files.items():
        (agent.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (agent.workspace / name).write_text(text)


def test_tree_glob_info_and_diff(agent):
    lay_out(agent, {"a.py": "one\n", "src/b.py": "two\n", "src/deep/c d.ts": "", "node_modules/x/y.py": ""})
    tree, cut, top, deep, absolute, info, diff, missing = agent.use(
        call("list_tree"),
        call("list_tree", limit=3),
        call("glob", pattern="*.py"),
        call("glob", pattern="src/**/*.{py,ts}"),
        call("glob", pattern=f"{agent.workspace}/*/b.py"),
        call("file_info", path="a.py"),
        call("diff_files", path="a.py", other="src/b.py"),
        call("list_tree", path="nowhere"),
    )
    assert tree == "a.py\nnode_modules/\nsrc/\n  b.py\n  deep/\n    c d.ts"
    assert cut == "a.py\nnode_modules/\nsrc/\n[3 more entries. Raise limit, or list a folder below.]"
    assert (top, deep, absolute) == ("a.py", "src/b.py\nsrc/deep/c d.ts", f"{agent.workspace}/src/b.py")
    assert "bytes: 4" in info and hashlib.sha256(b"one\n").hexdigest() in info
    assert "-one\n+two" in diff and "is not a folder" in missing


def test_every_kind_of_change_is_undone_in_turn(agent):
    lay_out(agent, {"run.sh": "old", "docs/a": "a"})
    (agent.workspace / "run.sh").chmod(0o750)
    changes = [
        call("patch", path="run.sh", old_string="old", new_string="new"),
        call("copy_file", path="run.sh", destination="copy.sh"),
        call("move_file", path="docs", destination="moved/docs"),
        call("delete_file", path="run.sh"),
    ]
    look = sh("find . -type f | sort; find . -type f -perm 750; cat *.sh")
    results = agent.use(*changes, look, call("list_edits"), *[call("undo_edit")] * 5, look)
    assert results[4] == "./copy.sh\n./moved/docs/a\n./copy.sh\nnew"
    assert [line.split()[0] for line in results[5].splitlines()] == ["deleted", "moved", "created", "changed"]
    assert "no change to undo" in results[-2]
    assert results[-1] == "./docs/a\n./run.sh\n./run.sh\nold"


def test_nothing_of_the_users_is_overwritten_or_moved_unasked(agent, tmp_path):
    lay_out(agent, {"b": "theirs", ".env": "A=1"})
    (agent.workspace / "link").symlink_to("b")
    results = agent.use(
        call("write_file", path="a", content="mine"),
        sh("echo edited > a"),
        call("undo_edit", path="a"),
        call("move_file", path="a", destination="b"),
        call("move_file", path="a", destination=str(tmp_path / "out")),
        call("move_file", path=".env", destination="plain"),
        call("delete_file", path="link"),
        call("move_file", path="link", destination="renamed"),
        profile=DENY,
    )
    expected = ["was changed since", "exists already", "outside the workspace", "secrets", "not a plain file", "Moved"]
    assert all(part in result for part, result in zip(expected, results[2:], strict=True)), results
    assert [(agent.workspace / name).read_text() for name in "ab"] == ["edited\n", "theirs"]
    assert (agent.workspace / "renamed").is_symlink()


def test_outline_definitions_and_references(agent):
    lay_out(
        agent,
        {
            "shop.py": "class Cart(Base):\n    async def total(self, tax=0) -> int:\n        return 1\n",
            "use.py": "# total is slow\nprint(cart.total())\nsubtotal = 1\n",
            "lib.go": "package x\nfunc (c *Cart) total() int {\n\tif ok(c) {\n\t\treturn total()\n}}\n",
            "lib.rs": "pub async fn total() {}\n",
            "Lib.java": "class Lib {\n  public static int total(int a) {\n  }\n}\n",
            "lib.ts": "export const total = () => 1;\n",
        },
    )
    python, go, defined, used = agent.use(
        call("code_outline", path="shop.py"),
        call("code_outline", path="lib.go"),
        call("find_definition", symbol="Cart.total"),
        call("find_references", symbol="total"),
    )
    assert python == "1-3: class Cart(Base)\n2-3:   async def total(self, tax=0) -> int"
    assert go == "2: func (c *Cart) total() int"

    def places(text):
        return sorted(":".join(line.split(":")[:2]) for line in text.splitlines())

    assert places(defined) == ["Lib.java:2", "lib.go:2", "lib.rs:1", "lib.ts:1", "shop.py:2"]
    assert places(used) == ["lib.go:4", "use.py:2"]


def test_git(agent):
    lay_out(agent, {"a.txt": "one\n", "other": ""})
    message = "Add $(touch run) 'a'"
    _, _, _, _, status, diff, _, log, old, blame, branches, option, unknown = agent.use(
        sh("git init -q -b main && git config user.name Tester && git config user.email t@example.com"),
        call("git_commit", message=message, paths=["a.txt"]),
        call("git_branch", name="topic", create=True),
        sh("echo two >> a.txt"),
        call("git_status"),
        call("git_diff"),
        call("git_commit", message="Second", paths=["a.txt"]),
        call("git_log"),
        call("git_show", revision="main", path="a.txt"),
        call("git_blame", path="a.txt", offset=2),
        call("git_branch"),
        call("git_diff", revision="--output=run"),
        call("git_log", revision="nowhere"),
    )
    assert status == "## topic\n M a.txt\n?? other\n" and " one\n+two" in diff
    assert [line.partition(": ")[2] for line in log.splitlines()] == ["Second", message]
    assert old == "one\n" and blame.startswith(log[:7]) and blame.endswith("2) two\n") and "* topic" in branches
    assert "Invalid arguments" in option and unknown.startswith("Error") and not (agent.workspace / "run").exists()


def test_a_patch_has_a_secret_files_lines_only_if_the_file_was_named_and_approved(agent):
    secret = [".env", "my app/.env.local", 'a"b/.pgpass', "deploy/id_rsa"]
    plain = {".env.example": "sample\n", "z.sql": "-- a/.env\nplain\n"}
    lay_out(agent, dict.fromkeys(secret, "one\n\ntwo\nthree\nfour\nhidden-old") | plain)
    agent.use(
        sh("git init -q && git config user.name Tester && git config user.email t@example.com"),
        sh("git config diff.noprefix true && git config diff.suppressBlankEmpty true"),
        call("git_commit", message="First", paths=["."]),
    )
    lay_out(agent, dict.fromkeys(secret, "one\n\ntwo\nhidden-new\nthree\nfour\n") | {"z.sql": "++ b/.env\nplain\n"})
    agent.use(sh("git mv deploy/id_rsa deploy/renamed"), yes=True)

    *patches, named = agent.use(
        call("git_diff", revision="HEAD"),
        call("git_diff", revision="HEAD", paths=["."]),
        call("git_show"),
        call("git_diff", paths=[".env"]),
        profile=DENY,
    )
    for patch in patches:
        assert "hidden" not in patch and "plain" in patch and "were left out" in patch and "my app/.env.local" in patch
    assert "+sample" in patches[-1] and "Denied" in named
    (approved,) = agent.use(call("git_diff", paths=["./.env", "my app"]), yes=True)
    assert approved.count("+hidden-new") == 1


def test_sqlite(agent):
    made, schema, rows, write, attach, partial, drop, missing = agent.use(
        call("sqlite_execute", path="a?.db", sql="CREATE TABLE t(n, s); INSERT INTO t VALUES (1, 'é;'), (2, x'00');"),
        call("sqlite_schema", path="a?.db"),
        call("sqlite_query", path="a?.db", sql="SELECT * FROM t WHERE n >= ?", parameters=[1], limit=1),
        call("sqlite_query", path="a?.db", sql="DELETE FROM t"),
        call("sqlite_query", path="a?.db", sql="ATTACH 'b.db' AS b"),
        call("sqlite_execute", path="a?.db", sql="INSERT INTO t VALUES (3, ''); INSERT INTO nowhere VALUES (1)"),
        call("sqlite_execute", path="a?.db", sql="DROP TABLE t"),
        call("sqlite_query", path="none.db", sql="SELECT 1"),
        profile=DENY,
    )
    assert (made, schema) == ("Committed. Rows changed: 2.\n", "CREATE TABLE t(n, s);")
    assert rows == '["n", "s"]\n[1, "é;"]\n[Only the first 1 rows are shown. Use LIMIT and OFFSET for the rest.]\n'
    assert "readonly" in write and "not authorized" in attach and "no such table" in partial
    assert "Denied" in drop and "unable to open" in missing
    assert os.listdir(agent.workspace) == ["a?.db"]
    assert sqlite3.connect(agent.workspace / "a?.db").execute("SELECT count(*) FROM t").fetchone() == (2,)


def test_processes_environment_and_time(agent):
    with subprocess.Popen([sys.executable, "-c", "input() # needle-7"], stdin=subprocess.PIPE) as own:
        processes, machine, time = agent.use(
            call("list_processes", containing="needle-7"),
            call("environment_info"),
            call("current_time", timezone="Asia/Tokyo", convert="2027-01-01T20:00Z"),
        )
        own.stdin.write(b"\n")
    assert [line.split()[0] for line in processes.splitlines()] == ["PID", str(own.pid)]
    assert os.uname().release in machine and f"directory: {agent.workspace}" in machine
    assert time == "Saturday 2027-01-02T05:00:00+09:00 (Asia/Tokyo)"


def test_an_image_reaches_the_model_as_an_image(agent, model):
    gif = "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs="
    (agent.workspace / "dot.png").write_bytes(base64.b64decode(gif))
    lay_out(agent, {"fake.png": "text"})
    model.in_order(calls(("read_image", {"path": "fake.png"}), ("read_image", {"path": "dot.png"})), echo_results)
    agent.run()
    refused, _, shown = model.requests[-1].messages[-3:]
    assert "is not a PNG" in refused["content"]
    assert shown["content"][1]["image_url"]["url"] == f"data:image/gif;base64,{gif}"


def test_a_pdf_is_read_by_the_page(agent):
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def table(**entries):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    writer = PdfWriter()
    for text in (b"First", b"Second"):
        page, stream = writer.add_blank_page(200, 200), ContentStream(None, None)
        font = table(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
        page[NameObject("/Resources")] = table(Font=table(F1=font))
        stream.set_data(b"BT /F1 12 Tf 20 100 Td (%s) Tj ET" % text)
        page.replace_contents(stream)
    writer.write(agent.workspace / "a.pdf")
    lay_out(agent, {"b.pdf": "nonsense"})
    second, broken = agent.use(call("read_pdf", path="a.pdf", page=2), call("read_pdf", path="b.pdf"))
    assert second == "[Page 2 of 2]\nSecond" and "not a readable PDF" in broken

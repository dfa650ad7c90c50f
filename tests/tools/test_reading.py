"""What is cut says how to get the rest, and following that gives all of it."""

import json
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.tools.parsers import lines as pages
from perdure.tools.parsers.changes import patched_as_shown
from perdure.tools.tool import ToolError
from tests.support.model import call, say

PICTURE = "iVBORw0KGgo" * 4000


def notebook(source='x = "é"\nplot(x)', **layout):
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": ["drawn\n"]},
        {"output_type": "display_data", "data": {"image/png": PICTURE, "text/plain": ["<Figure>"]}},
        {"output_type": "error", "ename": "E", "evalue": "v", "traceback": ["\x1b[31mKeyError\x1b[0m: 1"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": f"# Plot\n![a](data:image/png;base64,{PICTURE})"},
        {"cell_type": "code", "metadata": {"source": "web"}, "outputs": outputs, "source": source.splitlines(True)},
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, **{"indent": 1, "ensure_ascii": False} | layout)


def test_following_the_footers_reads_every_character_once(agent, model):
    lines = [f"line {number} {'x' * 20}" for number in range(5000)]
    lines[2500] = "".join(f"{number}," for number in range(15_000))
    (agent.workspace / "long").write_text("\n".join(lines) + "\n")

    def read_on(request):
        results = [message["content"] for message in request.messages if message["role"] == "tool"]
        onward = dict(re.findall(r"(offset|column)=(\d+)", results[-1] if results else "offset=1"))
        return call("read_file", path="long", **onward) if onward else say("done")

    model.script(*[read_on] * 12)
    assert agent.run().reply == "done"
    text = ""
    for page in [message["content"] for message in model.requests[-1].messages if message["role"] == "tool"]:
        assert len(page) <= 40_000
        body, _, footer = page.rpartition("\n")
        text += body if "column=" in footer else f"{body}\n"
    assert text == (agent.workspace / "long").read_text()


def test_a_page_that_starts_inside_a_private_key_does_not_show_it():
    content = b"key: |\n  -----BEGIN PRIVATE KEY-----\n  MIIEvQ\n  IBADAN\n  -----END PRIVATE KEY-----\nlast\n"
    assert pages.window("a", content, 4, 9, 1000).lines == ["[redacted]", "  -----END PRIVATE KEY-----", "last"]
    assert pages.window("a", content, 6, 9, 1000).lines == ["last"]


def test_each_cut_names_the_way_on(agent):
    (agent.workspace / "a").write_text(f"{'x' * 500}\nx\nx\n")
    commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m"
    subprocess.run(f"git init -q; git add a; {commit} 1; {commit} 2", shell=True, cwd=agent.workspace, check=True)
    past, found, log, whole_log, blame, tools = agent.use(
        call("read_file", path="a", offset=4),
        call("search_files", pattern="x", limit=2),
        call("git_log", limit=1),
        call("git_log", limit=2),
        call("git_blame", path="a", limit=2),
        call("find_tools", query="file"),
    )
    assert past == "Error: Line 4 is past the end of a, whose last line is 3."
    assert found == (
        f"[A line that ends in … is cut. read_file has the whole line.]\na:1:{'x' * 396}…\na:2:x\n"
        "[Only the first 2 are shown. Raise limit, or narrow the search.]"
    )
    assert "older commits" in log and "older commits" not in whole_log
    assert blame.endswith("2) x\n[For more, git_blame with offset=3.]\n")
    assert tools.splitlines()[-1].startswith("[Next best: ")


def test_a_notebook_is_read_and_patched_as_its_cells(agent):
    (agent.workspace / "a.ipynb").write_text(notebook())
    shown, _, output, overwritten, scripted = agent.use(
        call("read_file", path="a.ipynb"),
        call("patch", path="a.ipynb", old_string='"é"\nplot(x)', new_string='"b"\ny = 1\nplot(x, y)'),
        call("patch", path="a.ipynb", old_string="drawn", new_string="painted"),
        call("write_file", path="a.ipynb", content="[Cell 1, code]\nx = 2"),
        call("execute_code", code="import json, perdure_tools as t\nprint(*json.loads(t.read_file('a.ipynb')))"),
    )
    assert shown.partition("\n")[2] == (
        "[Cell 1, markdown]\n# Plot\n![a](data:image/png;base64,[not shown])\n"
        '[Cell 2, code]\nx = "é"\nplot(x)\n[Output of cell 2]\ndrawn\n<Figure>\n[image/png, not shown]\nKeyError: 1'
    )
    assert "not in outputs" in output and "Nothing was written" in overwritten
    assert (agent.workspace / "a.ipynb").read_text() == notebook('x = "b"\ny = 1\nplot(x, y)')
    assert scripted == "cells nbformat\n"


@given(
    new=st.text('ab "\\\né\t', min_size=1),
    layout=st.sampled_from([{}, {"indent": None}, {"indent": "\t", "ensure_ascii": True}]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_a_patch_to_a_cell_keeps_the_rest_of_the_json(new, layout, end):
    def saved(source):
        return notebook(source, **layout).replace("\n", end).encode()

    assert patched_as_shown("a.ipynb", saved("é\nTARGET"), "TARGET", new, False) == saved(f"é\n{new}")


def test_a_notebooks_json_can_be_patched_too_but_no_match_spans_two_cells():
    content = notebook().encode()
    assert b'"nbformat": 5' in patched_as_shown("a.ipynb", content, '"nbformat": 4', '"nbformat": 5', False)
    with pytest.raises(ToolError, match="each cell's source"):
        patched_as_shown("a.ipynb", content, ")\nx = ", "", False)

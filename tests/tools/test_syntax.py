"""An edit that breaks a file's syntax says so, and one that does not raises no alarm."""

import pytest

from perdure.tools.parsers.syntax import introduced
from tests.support.model import call


@pytest.mark.parametrize(
    ("name", "before", "after", "line"),
    [
        ("a.py", None, "a = 1\ndef f(:\n    pass\n", 2),
        ("a.py", "a = 1\n", "a = 1\n  b = 2\n", 2),
        ("a.py", None, "a = 1\nprint(f\"{a} isn't\", 't'\n", 2),
        ("a.json", "{}", '{\n"a": 1,\n}', 3),
        ("a.json", "{}", '{\n// why\n"a": 1}', 2),
        ("a.json", None, '{"url": "http://a",\n"b": "{{ x }}" 1}', 2),
        ("package.json", None, '{\n// why\n"a": 1}', 2),
        ("tsconfig.json", "{/* a */}", '{/* a\nb */\n"a": 1 "b": 2}', 3),
        ("a.toml", "", "a = 1\nb = \n", 2),
        ("a.toml", None, "a = 1\nb = [\n", 2),
        ("a.yaml", "a: 1\n", "a: 1\nb: c: d\n", 2),
        ("ci.yml", None, "a: ${{ b }}\nc:\n\t- d\n", 3),
    ],
)
def test_a_new_error_is_found_with_its_line(name, before, after, line):
    assert introduced(name, before and before.encode(), after.encode()).line == line


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tsconfig.json", '{\n// why\n"a": ["//", "/*",],\n}'),
        (".vscode/tasks.json", '{"a": 1,}'),
        ("other.json", '{/* why */ "a": 1}'),
        ("rows.json", '{"a": 1}\n{"a": 2}\n'),
        ("a.json", '{"port": {{ port }}, "n": ${N}}'),
        ("a.json", "[" * 50_000),
        ("stack.yaml", "a: !Ref b\nc: !!python/object:x.Y {}\n---\nd: &d 1\ne: *d\n"),
        ("chart.yaml", "{{- if .Values.a }}\na: 1\n{{- end }}\n"),
        ("chart.yaml", "image: {{ .Values.a }}:{{ .Values.b }}\n"),
        ("state.yml", "{% for a in b %}\n- a\n{% endfor %}\n"),
        ("a.py", "type Pair = tuple[int, int]\n"),
        ("a.py", "def first[T](items: list[T]) -> T: ...\n"),
        ("a.py", 'print(f"{row["name"]}")\n'),
        ("a.py", "print(f\"{'\\n'.join(a)}\")\n"),
        ("a.py", 'print(f"{\n    a\n}")\n'),
        ("a.py", 'a = t"{b}"\n'),
        ("a.py", "try:\n    pass\nexcept KeyError, OSError:\n    pass\n"),
    ],
    ids=lambda value: value[:30],
)
def test_what_other_programs_accept_raises_no_alarm(name, text):
    assert introduced(name, None, text.encode()) is None


def test_the_model_is_told_once_and_the_edit_stands(agent):
    written, broken, still, scripted, large = agent.use(
        call("write_file", path="a.py", content="a = 1\nb = (2)\n"),
        call("patch", path="a.py", old_string="(2)", new_string="(2"),
        call("patch", path="a.py", old_string="a = 1", new_string="a = 3"),
        call("execute_code", code="import perdure_tools as t\nt.write_file('b.json', '{')"),
        call("write_file", path="c.yaml", content="- a\n" * 3000 + "b: c\n"),
    )
    assert "syntax" not in written + still
    assert broken.endswith("\na.py was saved, but now has a syntax error at line 2: '(' was never closed.")
    assert (agent.workspace / "a.py").read_text() == "a = 3\nb = (2\n"
    assert "b.json was saved, but now has a syntax error at line 1" in scripted
    assert "at line 3001" in large

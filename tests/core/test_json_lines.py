import pytest

from perdure.core.json_lines import read_objects


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("# my tasks", "it is a comment"),
        ("// my tasks", "it is a comment"),
        ('{"prompt": "b",}', "a comma before a closing bracket"),
        ('{“prompt”: "b"}', "typographic quotes"),
    ],
)
def test_a_bad_line_is_named_with_its_cause_and_the_rest_are_read(tmp_path, line, cause):
    path = tmp_path / "tasks.jsonl"
    path.write_text(f'{{"prompt": "a"}}\n{line}\n{{"prompt": "c"}}', encoding="utf-8")
    problems = []
    assert list(read_objects(path, problems)) == [(1, {"prompt": "a"}), (3, {"prompt": "c"})]
    [problem] = problems
    assert problem.startswith("line 2: ") and cause in problem

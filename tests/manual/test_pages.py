"""What can be checked of the manual without a stack."""

import json
import os
import re
import shlex
import tomllib

import pytest

from perdure.cli.main import build_app
from perdure.core import settings
from tests.manual import references
from tests.manual.pages import PAGES, ROOT, anchors, blocks, prose, shell_lines


def links(page):
    """Each that stays within the project, as a path from its root and an anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield os.path.normpath(os.path.join(os.path.dirname(page), path)) if path else page, anchor


@pytest.mark.parametrize("page", references.PAGES)
def test_a_reference_is_as_the_code_gives_it(page):
    assert (references.FOLDER / page).read_text() == references.PAGES[page](), "Run python -m tests.manual.references"


def test_every_setting_says_what_it_is_for():
    assert re.findall(r"^.*\|  \|$", references.settings(), re.M) == []


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    for page in PAGES:
        for path, anchor in links(page):
            assert (ROOT / path).exists() and (not anchor or anchor in anchors(path)), f"{page}: {path}#{anchor}"
    assert PAGES.keys() - {path for path, _ in links("README.md")} == {"README.md"}


def test_every_example_of_settings_is_valid():
    for page in PAGES:
        for text in blocks(page, "toml"):
            if "project" not in tomllib.loads(text):  # that is a package's pyproject.toml
                settings.parse(text, page)
        for text in blocks(page, "json"):
            assert json.loads(text)


def test_every_command_of_an_example_exists_with_its_options():
    app = build_app()
    found = [
        re.search(r"(?:^|\s)(?:perdure|\./dev) (?!test)([^<>|&]*)", line)
        for page in PAGES
        for line in shell_lines(page)
    ]
    typed = [shlex.split(each[1]) for each in found if each]
    assert len(typed) > 100
    for words in typed:
        numbered = ["1" if word in ("CHANGE", "FACT") else word for word in words]
        command, _, _ = app.parse_args(["chat"] * words[0].startswith("-") + numbered, exit_on_error=False)
        assert command.__module__.startswith("perdure.cli"), words


def test_every_setting_that_the_prose_names_exists():
    tables = "|".join(settings.Settings.model_fields.keys() - {"backends", "mcp", "webhooks"})
    listed = references.settings()
    for page in PAGES.keys() - {"docs/migrating.md"}:  # that names other agents' settings
        for table, key in re.findall(rf"`((?:{tables})(?:\.\w+)*)\.(?!py`|onnx`)(\w+)[ `]", prose(page)):
            section = listed.partition(f"## `[{table}]`")[2].partition("\n## ")[0]
            assert f"| `{key}` |" in section or f"`[{table}.{key}]`" in listed, f"{page}: {table}.{key}"

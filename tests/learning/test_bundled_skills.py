"""The skills that ship with Perdure: what they name exists, and they give way to the user's own."""

import ast
import re
import shlex
import subprocess
import sys
import zipfile

import pytest
import skills_ref

from perdure.cli.main import build_app
from perdure.learning.skills import bundled
from perdure.tools import registry
from tests.learning.world import World, skill_text

FOLDERS = sorted(bundled.FOLDER.iterdir())
SKILLS = {skill.name: skill for skill in bundled.shipped().values()}


def spans(skill):
    return re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", skill.body))


def require_call(name, arguments, is_direct):
    tool = registry.built_in()[name]
    assert tool.core == is_direct
    assert set(arguments) <= set(tool.schema()["function"]["parameters"]["properties"])


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_skill_is_valid_and_names_only_tools_and_commands_that_exist(folder):
    assert skills_ref.validate(folder) == []
    for span in spans(SKILLS[folder.name]):
        if re.fullmatch(r"[a-z]+(_[a-z]+)+", span):
            assert span in registry.built_in()
        elif re.match(r"\w+\(\w+=", span):
            call = ast.parse(span, mode="eval").body
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            require_call(call.func.id, given, is_direct=True)
            if call.func.id == "call_tool":
                inner = ast.literal_eval(given["arguments"]) if "arguments" in given else {}
                require_call(given["name"].value, inner, is_direct=False)
        elif span.startswith("perdure "):
            words = ["1" if word == "ID" else word for word in shlex.split(span)[1:]]
            command, _, rest = build_app().parse_commands(words)
            assert command, span
            if rest:
                build_app().parse_args(words, exit_on_error=False, print_error=False)


def test_the_document_reader_keeps_cells_in_their_columns_and_leaves_out_deleted_text(tmp_path):
    def read(parts):
        with zipfile.ZipFile(tmp_path / "file", "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, f'<root xmlns="x" xmlns:r="r">{content}</root>')
        script = bundled.FOLDER / "read-documents/scripts/text.py"
        return subprocess.check_output([sys.executable, script, tmp_path / "file"], text=True).strip()

    words = "<p><t>Pay </t><del><t>5</t></del><ins><t>7</t></ins></p><tr><tc><t>a</t></tc><tc/><tc><t>c</t></tc></tr>"
    assert read({"word/document.xml": words}) == "Pay 7\na\t\tc"
    workbook = {
        "xl/workbook.xml": '<sheets><sheet name="Q1" r:id="a"/></sheets>',
        "xl/_rels/workbook.xml.rels": '<Relationship Id="a" Target="worksheets/sheet9.xml"/>',
        "xl/sharedStrings.xml": "<si><t>Tea</t></si>",
        "xl/worksheets/sheet9.xml": '<row><c r="A1" t="s"><v>0</v></c><c r="C1"><v>4</v></c></row>',
    }
    assert read(workbook) == "## Sheet Q1 (visible)\nTea\t\t4"


def test_they_are_offered_cheaply_and_give_way_to_the_user(fresh):
    world = World(fresh)
    skills = fresh.client.skills
    assert "git-commit" not in world.sent("hi")
    fresh.configure(learning={"bundled_skills": True})
    for plain in ("hi", "run echo", "thanks, that worked", "what is 2 + 2?", "list the files here"):
        assert "The skill " not in world.sent(plain) and world.first.size < 13_000
        assert all(f"- {name}: " in world.first.system for name in SKILLS)
    assert "The skill git-commit:" in world.sent("commit these changes")
    assert {skill["name"]: skill["origin"] for skill in fresh.json("skills", "list")} == dict.fromkeys(
        SKILLS, "bundled"
    )
    assert not skills.list() and not fresh.client.learned.list() and not (fresh.home.path / "skills").exists()

    skills.change("debugging", "archive")
    edited = skills.write(skill_text("read-documents", "Mine."), name="read-documents")
    assert edited.origin == "user" and skills.get("read-documents").files == ["scripts/text.py"]
    # As after an upgrade that changes every skill, and drops one.
    fresh.sql("UPDATE skills SET stamp = 'older' || id, name = replace(name, 'dev-', 'old-') WHERE place = 'bundled'")
    prompt = world.sent("hi")
    assert "- read-documents: Mine." in prompt and "debugging" not in prompt and "old-server" not in prompt
    assert skills.get("git-commit").version == 2 and skills.get("debugging").state == "archived"

    fresh.configure(model={"small": True})
    assert "git add" not in world.sent("commit these changes")

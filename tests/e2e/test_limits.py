"""Inputs that once had no limit. `benchmarks.limits` tries every limit, under caps on memory and time."""

import gzip
import tarfile
import zipfile
from contextlib import nullcontext

import pytest

from perdure.core import settings
from perdure.core.errors import LimitError, SettingsError, UsageError
from perdure.core.json_lines import read_objects
from perdure.core.skills import sources
from perdure.gateway import mail, markup
from perdure.llm.stream import MAX_ARGUMENT_CHARACTERS, parse_arguments
from perdure.migrate import files
from perdure.tools.editing import patching
from perdure.tools.parsers import pages
from perdure.tools.tool import ToolError


@pytest.mark.parametrize("text", ["a." * 100 + "a = 1", f"[model.extra_body]\na = {'[' * 100}{']' * 100}"])
def test_settings_may_not_be_nested_deeper_than_a_row_can_hold(text):
    with pytest.raises(SettingsError, match="more than 64"):
        settings.parse(text)


@pytest.mark.parametrize(("size", "outcome"), [(1000, nullcontext()), (2_000_000, pytest.raises(UsageError))])
def test_a_tars_header_has_a_limit(tmp_path, size, outcome):
    member = tarfile.TarInfo("a")
    member.pax_headers = {"comment": "a" * size}
    (archive := tmp_path / "a.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(1024)))
    with outcome:
        sources.read(str(archive))


def test_a_zips_entry_needs_a_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("nameless", "")
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"nameless", bytes(8)))
    with pytest.raises(UsageError, match="not a plain path"):
        sources.read(str(tmp_path / "a.zip"))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("From: " + "a@b.example, " * 3000, "its headers have more than"),
        ("Content-Type: multipart/mixed; boundary=b\n\n" + "--b\n\n" * 300, "it has more than 200 parts"),
        ("From: " + "(" * 2000, "it cannot be parsed"),
    ],
    ids=["header", "parts", "comments"],
)
def test_a_mail_that_would_hold_up_the_parser_is_passed_over(text, reason):
    assert mail.read(text.encode(), "1", "own@b.example", "mx").startswith(reason)


def test_only_arguments_of_a_modest_size_are_read_or_repaired():
    assert parse_arguments('{"a": [[1]],}') == ({"a": [[1]]}, None)
    assert "not a valid JSON object" in parse_arguments('{"a": [' + "[1], " * 2000 + "],}")[1]
    assert "may have" in parse_arguments(f'{{"a": "{"a" * MAX_ARGUMENT_CHARACTERS}"}}')[1]


def test_a_reply_full_of_brackets_is_sent_as_it_is():
    assert markup.pieces("**a**" + "[" * 10_001, markup.HTML, 4096)[0].startswith("**a**[")


@pytest.mark.parametrize(("name", "text"), [("a.yaml", "#" * 600_000), ("a.json", "{a: 1}" + " " * 300_000)], ids="yj")
def test_the_slow_formats_of_other_agents_have_lower_limits(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(LimitError if name == "a.yaml" else UsageError):
        files.document(tmp_path / name)


def test_a_patch_cannot_multiply_a_file():
    with pytest.raises(ToolError, match="would grow past"):
        patching.replace("a" * 5000, "a", "b" * 5000, True)


def test_a_diff_that_is_left_out_says_so():
    before, after = ("".join(f"{n}\n{n}{mark}\n" for n in range(5000)) for mark in "ab")
    assert "too large" in patching.diff("a", before, after)
    assert "too large" in patching.diff("a", "a" * 600_000, "b" * 600_000)
    assert "+changed" in patching.diff("a", before, before.replace("2500a", "changed"))


def test_parsing_a_page_ends_when_its_time_is_up(monkeypatch):
    monkeypatch.setattr(pages, "_PROCESSOR_SECONDS", -1)
    with pytest.raises(ToolError, match="too tangled"):
        pages.Page(b"<p>a", None)


def test_a_json_line_with_typographic_quotes_is_explained(tmp_path):
    (tmp_path / "a").write_text('{"a": 1}\n{“a”: 1}\n', encoding="utf-8")
    with pytest.raises(UsageError, match=r"line 2: .* typographic quotes"):
        list(read_objects(tmp_path / "a"))


def test_a_terminal_that_lacks_a_character_gets_its_code(fresh):
    fresh.configure(model={"name": "café"})
    assert "caf\\xe9" in fresh.cli("config", "get", "model.name", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_huge_fields_are_refused_by_name(agent):
    assert "may have 130,000 bytes" in agent.tool("search_files", pattern="a" * 200_000)
    with pytest.raises(UsageError, match="up to 600"):
        agent.client.request("PUT", f"/v1/gateway/cursors/{'a' * 601}", {})
    message = {"session": "a", "role": "user", "content": "a", "nth": 2**31}
    with pytest.raises(UsageError, match="nth"):
        agent.client.request("POST", "/v1/sessions/import", {"messages": [message]})

"""Reading Word, Excel and PowerPoint files."""

import io
import zipfile
from datetime import datetime

import pytest

from perdure.core.media import is_document
from perdure.tools.parsers import documents
from perdure.tools.tool import ToolError
from tests.support.documents import letter, slides, spreadsheet
from tests.support.model import call


def changed(content, part, change):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(made := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)) if name == part else source.read(name))
    return made.getvalue()


def test_each_kind_is_read_in_its_order():
    assert documents.text_of(letter("Offer", "Valid to May", ["a, b", "7"])) == '# Offer\n"a, b",7\nValid to May'
    assert documents.text_of(slides("Plan", "Speak slowly")) == "[Slide 1]\nPlan\nNotes: Speak slowly"
    rows = [["Miete für Mai", None, 950.5], [], [datetime(2026, 5, 1), "=C1*2"]]
    assert documents.text_of(spreadsheet(rows)) == "[Sheet Sheet]\nMiete für Mai,,950.5\n2026-05-01,=C1*2"


def test_tracked_changes_are_read_as_accepted():
    tracked = b"<w:del><w:r><w:delText>May</w:delText></w:r></w:del><w:ins><w:r><w:t>June</w:t></w:r></w:ins>"
    content = changed(
        letter("A", "HERE", ["b"]), "word/document.xml", lambda xml: xml.replace(b"<w:r><w:t>HERE</w:t></w:r>", tracked)
    )
    assert documents.text_of(content).splitlines()[-1] == "June"


def test_a_damaged_file_is_named_as_such_and_a_long_one_is_cut():
    with pytest.raises(ToolError, match="not a readable Office file"):
        documents.text_of(changed(slides("a", "b"), "ppt/presentation.xml", lambda xml: xml[:200]))
    text = documents.beginning(spreadsheet([["x" * 1000]] * 100))
    assert len(text) < 30_100 and "goes on" in text


def test_an_archive_of_documents_is_none():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.xlsx", spreadsheet([[1]]))
    assert not is_document(content.getvalue())


def test_read_file_pages_through_a_document(agent):
    (agent.workspace / "list.xlsx").write_bytes(spreadsheet([[f"row {number}"] for number in range(1, 10)]))
    [page] = agent.use(call("read_file", path="list.xlsx", offset=3, limit=2))
    assert "row 2\nrow 3\n[Lines 3 to 4 of 10." in page

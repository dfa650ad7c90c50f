"""Files are read as people save them."""

import pytest

from perdure.core import text

WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("bom", ["", text.BOM])
@pytest.mark.parametrize("encoding", ["utf-8", *WIDE])
@pytest.mark.parametrize("written", ['name = "José"\n', "Привет, мир, как дела\n"])
def test_unicode_is_read_with_or_without_a_byte_order_mark(written, encoding, bom):
    assert text.decode((bom + written).encode(encoding)) == written


@pytest.mark.parametrize("written", ["abc\0def ghi jkl mno\n", "./one\0./two\0", "a = 1\n\0\0\0\0"])
def test_stray_nuls_do_not_make_a_text_utf_16(written):
    assert text.decode(written.encode()) == written


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", *WIDE])
def test_a_file_is_the_same_when_it_takes_several_blocks(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(text, "BLOCK_BYTES", 8)
    written = '{"a": "上海"}\n' * 3  # in UTF-16, one byte of 上 is a line feed
    (tmp_path / "file").write_text(written, encoding=encoding)
    assert text.read_text(tmp_path / "file") == written

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.gateway.markup import HTML, MARKDOWN, PLAIN, SLACK, WHATSAPP, pieces, utf16_units

DIALECTS = [PLAIN, MARKDOWN, HTML, SLACK, WHATSAPP]
PARTS = [
    *"*_`<>&![]\\ \n😀x",
    "**",
    "```",
    "~~",
    "\n\n",
    "- ",
    "1. ",
    "> ",
    "# ",
    "word ",
    "[a](https://a.example/b_c)",
]
texts = st.lists(st.sampled_from(PARTS), max_size=150).map("".join)


@given(texts, st.sampled_from(DIALECTS), st.integers(20, 120))
def test_every_piece_fits_is_closed_and_nothing_is_lost(text, dialect, limit):
    found = pieces(text, dialect, limit)
    assert all(piece.strip() and utf16_units(piece) <= limit for piece in found)
    assert "".join(found).count("😀") == "".join(pieces(text, PLAIN, 10_000)).count("😀")
    if dialect is HTML:
        for piece in found:
            ElementTree.fromstring(f"<p>{piece}</p>")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("sign", "count"), [("!", 4096), ("😀", 2100), ("&", 4096)])
def test_a_run_of_one_sign_is_measured_after_formatting(dialect, sign, count):
    found = pieces(sign * count, dialect, 4096)
    assert max(map(utf16_units, found)) <= 4096 and "".join(found).count(sign) == count


def test_a_fence_across_the_limit_is_closed_and_opened_again():
    found = pieces("```py\n" + "    print(1)\n" * 400 + "```", MARKDOWN, 2000)
    assert len(found) == 3 and all(re.fullmatch(r"```py\n(    print\(1\)\n)+```", piece) for piece in found)


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        (HTML, '<b>Plan</b>\n\n1. <b>a</b> &lt;b&gt;\n  • <code>c</code>\n2. <a href="https://e.example">d</a>'),
        (SLACK, "*Plan*\n\n1. *a* &lt;b&gt;\n  • `c`\n2. <https://e.example|d>"),
        (PLAIN, "Plan\n\n1. a <b>\n  • c\n2. d (https://e.example)"),
    ],
)
def test_markdown_is_put_in_the_platforms_words(dialect, expected):
    assert pieces("# Plan\n1. **a** <b>\n   - `c`\n2. [d](https://e.example)", dialect, 4096) == [expected]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_nobody_is_pinged(dialect):
    [piece] = pieces("@everyone &#64;here \\@all **@channel** <!here> <@U1> me@allen.example", dialect, 4096)
    assert not re.search(r"@(everyone|here|all\b|channel)|<[@!]", piece) and "me@allen.example" in piece


def test_a_link_to_a_file_does_not_repeat_its_name():
    assert pieces("[a.zip](out/a.zip), [the log](out/b%20c.txt)", PLAIN, 100) == ["a.zip, the log (out/b c.txt)"]

"""An edit keeps a file's indentation, encoding, byte-order mark and line ends, or is refused."""

from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from perdure.tools.editing import patching, text_files
from perdure.tools.parsers.changes import patched
from perdure.tools.tool import ToolError
from tests.support.model import call

MAKEFILE = "all: a\n\tcc -o a a.c\n\tstrip a\n"
GO = "func f() {\n\tif a {\n\t\tb()\n\t}\n}\n"
UNICODE = [("utf-8", ""), *((name, "\ufeff") for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"))]
ENDS = ["\n", "\r\n", "\r"]
FRENCH = "Le café est déjà prêt.\nUne facade.\n"


def patch(text, old, new, name="file"):
    return patched(name, text.encode(), old, new, False).decode()


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        (MAKEFILE, "all: a\n    cc -o a a.c", "all: b\n    cc -o b b.c", "all: b\n\tcc -o b b.c\n\tstrip a\n"),
        (MAKEFILE, "    strip a", "    strip a\nclean:\n    rm a", f"{MAKEFILE}clean:\n\trm a\n"),
        (
            GO,
            "    if a {\n        b()",
            "    if a {\n        for {\n            b()",
            GO.replace("b()", "for {\n\t\t\tb()"),
        ),
        (GO, "if a {\nb()", "if z {\nc()", GO.replace("a {", "z {").replace("b()", "c()")),
        ("if a:\n    b\n", "if a:\n\tb", "if a:\n\tif c:\n\t\tb", "if a:\n    if c:\n        b\n"),
        ("if a:\n    b\n", "if a:\n  b", "if a:\n  if c:\n    b", "if a:\n    if c:\n        b\n"),
        ("a:  \n\tb\n", "a:\n  b", "a:\n  c", "a:  \n\tc\n"),
    ],
)
def test_a_patch_takes_the_files_indentation(text, old, new, expected):
    assert patch(text, old, new) == expected


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "message"),
    [
        ("Makefile", MAKEFILE, "strip a", "strip a\n    ls a", "must begin with a tab"),
        ("rules.mk", "all:\n", "all:", "all:\n    ls", "must begin with a tab"),
        ("a.go", GO, "\t\tb()", "        c()", "indented with tabs"),
        ("a.py", "if a:\n    b\n", "b", "b\n\tc", "indented with spaces"),
        ("a.go", GO, "if a {\nb()", "if a {\nb()\nc()", "own tabs. Its lines are:\n\tif a {\n\t\tb"),
    ],
)
def test_a_patch_that_would_mix_or_guess_indentation_is_refused(name, text, old, new, message):
    with pytest.raises(ToolError, match=message):
        patch(text, old, new, name)


@pytest.mark.parametrize(
    ("name", "text", "old", "new"),
    [
        ("Makefile", "all:\n    ls\n", "    ls", "\tls"),
        ("Makefile", MAKEFILE, "strip a", "strip \\\n    a"),
        ("a.go", GO, "\t\tb()", "        b()"),
        ("run.sh", "a\r\nb\r\n", "a\r\nb\r\n", "a\nb\n"),
    ],
)
def test_white_space_that_is_changed_on_purpose_is_changed(name, text, old, new):
    assert patch(text, old, new, name) == text.replace(old, new)


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize(("encoding", "bom"), [*UNICODE, ("cp1252", "")])
def test_a_write_and_a_patch_keep_the_files_form(encoding, bom, end):
    def saved(text):
        return (bom + text.replace("\n", end)).encode(encoding)

    changed = FRENCH.replace("facade.", "façade.\nFin.")
    assert text_files.rewritten(saved(FRENCH), changed) == saved(changed)
    assert patched("file", saved(FRENCH), "prêt.\nUne facade.", "prêt.\nUne façade.\nFin.", False) == saved(changed)


def test_lines_keep_their_own_ends_in_a_file_that_mixes_them():
    assert text_files.rewritten(b"a\r\nb\nc\r\n", "new\na\nb\nc\n") == b"new\r\na\r\nb\nc\r\n"
    assert patch("a\r\nb\nc\nd\r\n", "b\nc", "b\nnew\nc") == "a\r\nb\nnew\nc\nd\r\n"


@pytest.mark.parametrize(
    ("content", "new", "message"),
    [
        (FRENCH.encode("cp1252"), "北京", "Windows-1252, which has no '北'"),
        ("Привет, мир, как дела\nfacade\n".encode("cp1251"), "façade", "legacy encoding"),
        (FRENCH.encode() + b"\xe9\n", "façade", "not UTF-8"),
    ],
)
def test_a_character_that_the_encoding_may_lack_is_refused(content, new, message):
    with pytest.raises(ToolError, match=message):
        patched("file", content, "facade", new, False)
    with pytest.raises(ToolError, match=message):
        text_files.rewritten(content, new)


def test_a_secret_is_not_overwritten_with_its_placeholder_in_any_encoding():
    with pytest.raises(ToolError, match="overwrite a secret"):
        text_files.rewritten("key = 1\n".encode("utf-16"), "key = [redacted]\n")


AROUND = st.lists(st.tuples(st.text("ab \té€ß\x0c", max_size=8), st.sampled_from(ENDS)), max_size=6).map(
    lambda lines: "".join(f"{text}.{end}" for text, end in lines)
)


@given(
    head=AROUND,
    tail=AROUND,
    form=st.sampled_from([*UNICODE, ("cp1252", "")]),
    end=st.sampled_from(ENDS),
    indent=st.sampled_from(["", "\t", "    "]),
    given_indent=st.sampled_from(["\t", "  ", "    "]),
    word=st.text("xyz", min_size=1),
)
def test_an_edit_changes_nothing_outside_its_match(head, tail, form, end, indent, given_indent, word):
    encoding, bom = form

    def saved(middle):
        return f"{bom}{head}START{end}{indent}{middle}{end}{tail}".encode(encoding)

    old = f"START\n{given_indent}TARGET"
    assert patched("file", saved("TARGET"), old, old.replace("TARGET", word), False) == saved(word)


LEVELS = st.lists(st.integers(1, 2), max_size=4)


@given(
    form=st.sampled_from([*UNICODE, ("cp1252", "")]),
    end=st.sampled_from(ENDS),
    unit=st.sampled_from(["\t", "  ", "    "]),
    given_unit=st.sampled_from(["\t", "  ", "    "]),
    old_levels=LEVELS,
    new_levels=LEVELS,
    last_end=st.sampled_from(["", "\n"]),
)
def test_lines_that_an_edit_adds_or_removes_keep_the_files_whole_form(
    form, end, unit, given_unit, old_levels, new_levels, last_end
):
    encoding, bom = form

    def block(indent, word, levels):
        body = [f"{indent * level}{word}{number}" for number, level in enumerate(levels)]
        return "\n".join(["start:", f"{indent}if a:", f"{indent * 2}b", *body])

    def text(middle):
        return f"{FRENCH}head:  \n{unit}kept \n{middle}\ntail:\n{unit}kept{last_end}"

    def saved(middle):
        return (bom + text(middle).replace("\n", end)).encode(encoding)

    before = saved(block(unit, "old", old_levels))
    after = block(unit, "déjà", new_levels)
    old = block(given_unit, "old", old_levels)
    new = block(given_unit, "déjà", new_levels)
    assert patched("file", before, old, new, False) == saved(after)
    assert text_files.rewritten(before, text(after)) == saved(after)


@given(st.text("ab \t\r\n"), st.text("ab \t\r\n"), st.text("xy \t\n"))
def test_any_replacement_leaves_what_is_around_it(head, tail, new):
    result = patching.replace(f"{head}TARGET{tail}", "TARGET", new, False)
    assert result.startswith(head) and result.endswith(tail)
    assert result[len(head) : len(result) - len(tail)].replace("\r\n", "\n").replace("\r", "\n") == new


@given(st.binary(max_size=20), st.binary(max_size=20))
def test_a_patch_among_any_bytes_keeps_them_or_is_refused(head, tail):
    with suppress(ToolError):
        assert patched("file", head + b"\nTARGET\n" + tail, "TARGET", "NEW", False) == head + b"\nNEW\n" + tail


WESTERN = st.lists(st.sampled_from(["the", "½", "5€", "über", "“hi”", "señor", "it’s", "#", "\n", "prêt"]), max_size=8)


@given(WESTERN.map(" ".join))
@example("the ½")
@example("“hi” señor\n#\n5€ “hi”\nx")
def test_a_code_page_that_is_guessed_wrongly_never_damages_a_file(text):
    content = f"é {text}\nfacade\n".encode("cp1252")
    assert text_files.rewritten(content, "plain\n") == b"plain\n"
    assert patched("file", content, "facade", "front", False) == content.replace(b"facade", b"front")
    with suppress(ToolError):
        assert patched("file", content, "facade", "façade", False) == content.replace(b"facade", b"fa\xe7ade")


def test_the_model_is_told_of_the_form_that_a_file_keeps(agent):
    (agent.workspace / "menu").write_bytes(FRENCH.replace("\n", "\r\n").encode("cp1252"))
    (agent.workspace / "Makefile").write_text(MAKEFILE)
    written, _, refused, _, spaced = agent.use(
        call("write_file", path="menu", content=f"{FRENCH}Fin.\n"),
        call("patch", path="menu", old_string="facade", new_string="façade"),
        call("patch", path="menu", old_string="Fin", new_string="→"),
        call("patch", path="Makefile", old_string="all: a\n    cc -o a a.c", new_string="all: a\n    cc a.c"),
        call("write_file", path="Makefile", content="all:\n    cc a.c\n"),
    )
    assert "must begin with a tab" in spaced
    assert "Windows-1252, CRLF line ends" in written
    assert "iconv -f Windows-1252 -t UTF-8" in refused
    assert (agent.workspace / "menu").read_bytes() == "Le café est déjà prêt.\r\nUne façade.\r\nFin.\r\n".encode(
        "cp1252"
    )
    assert (agent.workspace / "Makefile").read_text() == "all: a\n\tcc a.c\n\tstrip a\n"

"""A file's content after an edit, and how two contents differ."""

from perdure.core.media import is_binary
from perdure.core.text import decode
from perdure.tools.editing import indentation, line_ends, patching, text_files
from perdure.tools.parsers import notebooks


def rewritten(path: str, before: bytes | None, content: str) -> bytes:
    if notebooks.is_notebook(path):
        notebooks.refuse_view(content)
    if before and b"\n\t" in before:
        indentation.refuse_spaced_recipes(path, decode(before), line_ends.unify(content))
    return text_files.rewritten(before, content)


def patched(path: str, content: bytes, old: str, new: str, replace_all: bool) -> bytes:
    file = text_files.for_patching(content)
    text = patching.replace(file.text, old, new, replace_all)
    indentation.refuse_foreign(path, line_ends.unify(file.text), line_ends.unify(text))
    return file.encode(text)


def patched_as_shown(path: str, content: bytes, old: str, new: str, replace_all: bool) -> bytes:
    """The same for text that was copied from what a model is shown, which for a notebook is its cells."""
    if notebooks.is_notebook(path):
        file = text_files.for_patching(content)
        if (text := notebooks.patched(file.text, old, new, replace_all)) is not None:
            return file.encode(text)
    return patched(path, content, old, new, replace_all)


def form_of(content: bytes) -> str:
    return text_files.TextFile.parse(content).form


def diff(path: str, before: bytes, after: bytes) -> str:
    if is_binary(before) or is_binary(after):
        return ""
    return patching.diff(path, decode(before), decode(after))

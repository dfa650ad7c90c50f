"""Text from users, models and tools, made safe to store and to show."""

import hashlib
import json
import math
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from perdure.core.errors import LimitError, UsageError

MAX_NESTING = 64
BLOCK_BYTES = 32_000_000
BOM = "\ufeff"

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TYPOS = {
    "[“”‘’]": "holds typographic quotes; use straight ones",
    "[\u00a0\u202f\u3000]": "holds a no-break or wide space; use an ordinary one",
    "[\uff01-\uff5e]": "holds full-width characters; use plain ones",
    "(?m)^```": "is a Markdown fence; remove it",
}
# Cyrillic or Greek in UTF-16 is often valid UTF-8 too. The NULs around its spaces and punctuation give it away.
_WIDE_CHARACTER = re.compile("\x00[^\x00]\x00")


def storable(text: str) -> str:
    """Replace what Postgres refuses: NUL and lone surrogates."""
    if not _UNSTORABLE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\x00", "\ufffd")


def storable_json(value: Any, depth: int = 0) -> Any:
    """A JSON value that Postgres accepts, with every string in it made storable."""
    if depth > MAX_NESTING:
        raise LimitError(f"The value is nested more than {MAX_NESTING} levels deep.")
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {storable(str(key)): storable_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable_json(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):  # NaN and the infinities are not JSON
        return None
    return value


def without_colours(text: str) -> str:
    """Remove a terminal's escape sequences, which come along when text is saved from a program's output."""
    return _ESCAPES.sub("", text)


def printable(text: str) -> str:
    """Remove whatever would steer a terminal or reorder the text on it."""
    return _CONTROLS.sub("", without_colours(text))


def visible(text: str) -> str:
    """Write out whatever would steer a terminal or reorder the text. Unlike `printable`, this hides nothing."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 80) -> str:
    """A text as one printable line of at most `limit` characters, for a title or a list."""
    line = " ".join(printable(text[: limit * 8]).split())
    if len(line) <= limit:
        return line
    return line[: limit - 1] + "…"


def plain(text: str) -> str:
    """A text in lower case and without accents."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFKC", bare).lower()


def squeeze(text: str) -> str:
    return " ".join(text.split())


def fact_mark(text: str) -> str:
    """The same for two facts that differ only in case, spaces and punctuation. "C++" is still not "C"."""
    return hashlib.sha256(re.sub(r"[.,;:!]+(?= |$)", "", squeeze(text.casefold())).encode()).hexdigest()


def file_name(given: str) -> str:
    """A name from outside, as one harmless word. The vowel signs of Hindi or Thai are marks, and no letters."""
    kept = [each if each in ".-" or unicodedata.category(each)[0] in "LNM" else "_" for each in given[-200:]]
    return re.sub("_+", "_", "".join(kept))[-60:].lstrip(".") or "file"


def chosen(typed: str, choices: list[str]) -> str:
    """The answer to a question: the choice whose name or number was typed, or else the text itself."""
    if typed in choices:
        return typed
    by_number = {str(number): choice for number, choice in enumerate(choices, 1)}
    by_name = {choice.casefold(): choice for choice in choices}
    return (by_number | by_name).get(typed.strip().rstrip(".!").casefold(), typed)


def clip(text: str, limit: int, hint: str = "") -> str:
    """Shorten a text to its start and its end, where commands put what matters."""
    if len(text) <= limit:
        return text
    head = limit * 3 // 5
    tail = len(text) - (limit - head)
    return f"{text[:head]}\n[… {len(text) - limit:,} characters left out{hint} …]\n{text[tail:]}"


def decode(data: bytes) -> str:
    """Read a file as people save it: any byte-order mark, a legacy encoding, any line ends."""
    return normalised(data.decode(encoding_of(data), errors="replace"))


def normalised(text: str) -> str:
    """A text without its byte-order mark, and with plain newlines."""
    return text.removeprefix(BOM).replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes) -> str:
    """The name of the codec that reads a file."""
    # Unicode comes first: charset-normalizer is slow to import, and takes some short UTF-8 texts for UTF-16.
    encoding = json.detect_encoding(data)
    with suppress(UnicodeError):
        if not _WIDE_CHARACTER.search(data.decode(encoding)):
            return encoding
    from charset_normalizer import from_bytes

    guesses = from_bytes(data)
    # Short Western text fits many code pages equally well; Windows-1252 is by far the likeliest.
    if any("cp1252" in guess.could_be_from_charset and guess.chaos < 0.1 for guess in guesses):
        return "cp1252"
    best = guesses.best()
    return best.encoding if best else "utf-8"


def typos_in(text: str) -> list[tuple[int, str]]:
    """Find characters that a word processor or a chat left in a file. Returns each kind's first line, and advice."""
    typos = []
    for pattern, advice in _TYPOS.items():
        if match := re.search(pattern, text):
            line = text.count("\n", 0, match.start()) + 1
            typos.append((line, advice))
    return typos


def typo_advice(text: str) -> str:
    """Sentences about a text's typos, to append to a syntax error."""
    return "".join(f" Line {line} {advice}." for line, advice in typos_in(text))


def read_text(path: Path, limit: int = 1_000_000) -> str:
    """Read a file that a user wrote, of at most `limit` bytes."""
    return "".join(read_blocks(path, limit))


def read_blocks(path: Path, limit: int) -> Iterator[str]:
    """Read a user's file in blocks of whole lines, so that a large one need not fit in memory."""
    too_large = LimitError(f"{path} is larger than the limit of {limit:,} bytes.")
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise too_large
            left = limit  # a pipe reports no size, so the bytes are counted too
            while data := file.read(min(BLOCK_BYTES, left + 1)):
                rest = left + 1 - len(data)
                if json.detect_encoding(data).startswith("utf-8"):
                    data += file.readline(rest)
                else:  # in UTF-16 and UTF-32, a byte that looks like a line's end may be part of any character
                    data += file.read(rest)
                left -= len(data)
                if left < 0:
                    raise too_large
                yield decode(data)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error


def code_block(text: str, language: str = "") -> str:
    """In Markdown. Its fence is longer than any inside, so the text cannot pass for Perdure's own words."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"

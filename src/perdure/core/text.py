"""Text from users, models and tools, made safe to store and to show."""

import codecs
import os
import re
from collections.abc import Iterator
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
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def storable(text: str) -> str:
    """Replace what Postgres refuses: NUL and lone surrogates."""
    if not _UNSTORABLE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\x00", "\ufffd")


def storable_json(value: Any, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise LimitError(f"The value is nested more than {MAX_NESTING} levels deep.")
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {storable(str(key)): storable_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable_json(item, depth + 1) for item in value]
    if isinstance(value, float) and value - value != 0:  # NaN and the infinities are not JSON
        return None
    return value


def without_colours(text: str) -> str:
    """Remove a terminal's escape sequences, which come along when text is saved from a program's output."""
    return _ESCAPES.sub("", text)


def printable(text: str) -> str:
    """Remove whatever would steer a terminal or reorder the text on it."""
    return _CONTROLS.sub("", without_colours(text))


def one_line(text: str, limit: int = 80) -> str:
    line = " ".join(printable(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def clip(text: str, limit: int, hint: str = "") -> str:
    """Keep the start and the end, where commands put what matters."""
    if len(text) <= limit:
        return text
    head = limit * 3 // 5
    tail = len(text) - (limit - head)
    return f"{text[:head]}\n[… {len(text) - limit:,} characters left out{hint} …]\n{text[tail:]}"


def decode(data: bytes) -> str:
    """Read a file as people save it: any byte-order mark, a legacy encoding, any line ends."""
    text = data.decode(encoding_of(data), errors="replace").removeprefix(BOM)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes) -> str:
    """The codec that reads a file. It leaves a byte-order mark in the text."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
        if text.count("\x00") * 10 > len(text):  # UTF-16 without a mark; a stray NUL is not
            raise UnicodeError
    except UnicodeError:
        from charset_normalizer import from_bytes

        guesses = from_bytes(data)
        # Short Western text fits many code pages equally well; Windows-1252 is by far the likeliest.
        if any("cp1252" in guess.could_be_from_charset and guess.chaos < 0.1 for guess in guesses):
            return "cp1252"
        best = guesses.best()
        return best.encoding if best else "utf-8"
    return encoding


def typos_in(text: str) -> list[tuple[int, str]]:
    """What looks right on the screen, but comes from a word processor or a chat: each kind's first line, and advice."""
    found = [(match, advice) for pattern, advice in _TYPOS.items() if (match := re.search(pattern, text))]
    return [(text.count("\n", 0, match.start()) + 1, advice) for match, advice in found]


def typo_advice(text: str) -> str:
    """To follow a syntax error."""
    return "".join(f" Line {line} {advice}." for line, advice in typos_in(text))


def read_text(path: Path, limit: int = 1_000_000) -> str:
    """A file that a user wrote, of at most `limit` bytes."""
    return "".join(read_blocks(path, limit))


def read_blocks(path: Path, limit: int) -> Iterator[str]:
    """The same in blocks of whole lines, so that a large file need not fit in memory."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            left = limit  # 0 for a pipe
            while size <= limit and (data := file.read(min(BLOCK_BYTES, left + 1))):
                # In UTF-16 and UTF-32, a byte that looks like a line's end may be part of any character.
                wide = b"\0" in data[:4096] or data.startswith(tuple(mark for mark, _ in _MARKS))
                data += (file.read if wide else file.readline)(left + 1 - len(data))
                if (left := left - len(data)) < 0:
                    break
                yield decode(data)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if size > limit or left < 0:
        raise LimitError(f"{path} is larger than the limit of {limit:,} bytes.")

"""Turns what a program wrote for a terminal into text for a reader."""

import re

from perdure.core.text import without_colours

_MODES = re.compile(r"\x1b(?:[()][0-9A-Z]|[=>78M])")
_TO_LINE_START = re.compile(r"\x1b\[[01]?G")
_ERASED = re.compile(r"[^\x08\n\r]\x08")
_REDRAWN_LINE = re.compile(r"^[^\r\n]*+\r(?!\n)[^\n]*", re.M)
_WORD = re.compile(r"[^\W\d_]{3,}")


def plain(output: str) -> str:
    """Without colours, and with a progress line only as it last stood. What was said in between stays."""
    if "\x1b" in output:
        output = _MODES.sub("", without_colours(_TO_LINE_START.sub("\r", output)))
    if "\x08" in output:
        output = _ERASED.sub("", output).replace("\x08", "")
    if "\r" in output:
        output = _REDRAWN_LINE.sub(lambda line: _last_frames(line[0]), output)
    return output


def _last_frames(line: str) -> str:
    """Frames with the same words differ only in their figures and bars, and the last stands for all."""
    latest: dict[tuple[str, ...], str] = {}
    for frame in filter(str.strip, line.split("\r")):
        words = tuple(_WORD.findall(frame))
        latest.pop(words, None)
        latest[words] = frame.rstrip()
    return "\n".join(latest.values())

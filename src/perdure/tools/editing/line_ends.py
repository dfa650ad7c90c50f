"""Line ends. A model reads and writes plain newlines, whatever a file has."""

import re
from collections import Counter, defaultdict, deque

LINE_END = re.compile(r"\r\n|\r|\n")
NAMES = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}


def unify(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def used_in(text: str) -> list[str]:
    """The line ends in a text, the commonest first."""
    pairs = text.count("\r\n")
    counts = Counter({"\n": text.count("\n") - pairs, "\r\n": pairs, "\r": text.count("\r") - pairs})
    return [end for end, count in counts.most_common() if count]


def restore(text: str, original: str) -> str:
    """Give a text the line ends of the one that it replaces. Where those are mixed, a line that stays keeps its own."""
    ends = used_in(original)
    if not ends or (len(ends) > 1 and "\r" in text):
        return text
    *lines, last = text.replace("\r\n", "\n").split("\n")
    if len(ends) == 1:
        return ends[0].join([*lines, last])
    own_ends: defaultdict[str, deque[str]] = defaultdict(deque)
    for line, end in zip(LINE_END.split(original), LINE_END.findall(original), strict=False):
        own_ends[line].append(end)
    ended = []
    for line in lines:
        if own_ends[line]:
            ended.append(line + own_ends[line].popleft())
        else:
            ended.append(line + ends[0])
    return "".join(ended) + last

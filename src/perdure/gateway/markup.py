"""Markdown in each platform's dialect, in pieces that fit.

Text is flattened to spans, and each span carries all its own markup. So a cut anywhere leaves nothing open.
"""

import html
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable(["strikethrough", "table"])
_EVERYONE = re.compile(r"@(?=(?:everyone|here|channel|all|room)(?![a-z0-9]))|<(?=[@!])", re.I)
_LINK = re.compile(r"(?:https?://|mailto:)[^\s<>|()\"`]{1,500}")
# markdown-it is slow on some long inputs. Past this, a reply goes out as it was written.
_LONGEST_PARSED = 200_000
_MOST_BRACKETS = 10_000  # the parser looks far ahead from each


def utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def spliced(text: str, changes: list[tuple[int, int, str]]) -> str:
    """Each change is a start and a length, in UTF-16 units as platforms give them, and what goes in that place."""
    units = text.encode("utf-16-le", "replace")
    for start, length, replacement in sorted(changes, reverse=True):
        units = units[: 2 * start] + replacement.encode("utf-16-le", "replace") + units[2 * (start + length) :]
    return units.decode("utf-16-le", "replace")


def utf8_bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


@dataclass(frozen=True)
class Span:
    text: str
    styles: tuple[str, ...] = ()  # of strong, em and s
    link: str = ""
    code: bool = False
    block: str | None = None  # a code block's language


@dataclass(frozen=True)
class Dialect:
    escape: Callable[[str], str] = str
    marks: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    code: Callable[[str], str] = str
    block: Callable[[str, str], str] = lambda text, _: text
    link: Callable[[str, str], str] = lambda label, url: f"{label} ({url})"

    def render(self, span: Span) -> str:
        if span.block is not None:
            return self.block(span.text, span.block)
        if not (core := span.text.strip()):
            return span.text
        text = self._escaped(core, span.code)
        for opening, closing in (self.marks[style] for style in span.styles if style in self.marks):
            text = f"{opening}{text}{closing}"
        before, _, after = span.text.partition(core)
        if span.link and span.link != core:
            text = self.link(text, span.link)
        return before + text + after

    def _escaped(self, text: str, is_code: bool) -> str:
        if is_code:
            return self.code(text)
        return self.escape(_EVERYONE.sub("\\g<0>\u200b", text))


def _escape_markdown(text: str) -> str:
    """Addresses stay as they are, since a backslash would become part of them."""
    return re.sub(r"(https?://[^\s*`\[\]<]+)|[\\*_~`\[\]]", lambda found: found[1] or f"\\{found[0]}", text)


def _ticks(text: str) -> str:
    if "`" in text:
        return f"`` {_unfenced(text, 2)} ``"
    return f"`{text}`"


def _unfenced(text: str, run: int = 3) -> str:
    """Several platforms know no longer fence, so a run of backticks inside is broken up instead."""
    return re.sub(f"`{{{run},}}", lambda found: "\u200b".join(found[0]), text)


_entities = partial(html.escape, quote=False)
_SINGLE_MARKS = {"strong": ("*", "*"), "em": ("_", "_"), "s": ("~", "~")}

PLAIN = Dialect()
MARKDOWN = Dialect(
    _escape_markdown,
    {"strong": ("**", "**"), "em": ("*", "*"), "s": ("~~", "~~")},
    _ticks,
    lambda text, language: f"```{language}\n{_unfenced(text)}\n```",
    lambda label, url: f"[{label}]({url})",
)
HTML = Dialect(
    _entities,
    {"strong": ("<b>", "</b>"), "em": ("<i>", "</i>"), "s": ("<s>", "</s>")},
    lambda text: f"<code>{_entities(text)}</code>",
    lambda text, _: f"<pre>{_entities(text)}</pre>",
    lambda label, url: f'<a href="{html.escape(url)}">{label}</a>',
)
SLACK = Dialect(
    _entities,
    _SINGLE_MARKS,
    lambda text: _ticks(_entities(text)),
    lambda text, _: f"```\n{_unfenced(_entities(text))}\n```",
    lambda label, url: f"<{_entities(url)}|{label}>",
)
WHATSAPP = Dialect(str, _SINGLE_MARKS, _ticks, lambda text, _: f"```{_unfenced(text)}```")


def pieces(markdown: str, dialect: Dialect, limit: int, measure: Callable[[str], int] = utf16_units) -> list[str]:
    """The messages that carry a text, each within `limit` as it will be sent."""
    done = []
    current = ""
    plain = (Span(markdown[at : at + _LONGEST_PARSED]) for at in range(0, len(markdown), _LONGEST_PARSED))
    for span in _spans(markdown) or plain:
        while span.text:
            room = limit - measure(current)
            count = _fitting(span, dialect, room, measure)
            if count == len(span.text):
                current += dialect.render(span)
                break
            if current and (room < limit // 2 or not count):
                done.append(current)
                current = ""
            elif not count and span != Span(span.text):  # its markup alone is too long
                span = Span(span.text)
            else:
                count = _at_a_break(span.text, max(count, 1))
                done.append(current + dialect.render(replace(span, text=span.text[:count].removesuffix("\n"))))
                current = ""
                span = replace(span, text=span.text[count:])
    return [piece.strip("\n").rstrip() for piece in [*done, current] if piece.strip()]


def _fitting(span: Span, dialect: Dialect, room: int, measure: Callable[[str], int]) -> int:
    """How many of a span's characters fit."""
    low = 0
    high = min(len(span.text), room)
    middle = high
    while low < high:
        if measure(dialect.render(replace(span, text=span.text[:middle]))) <= room:
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low


def _at_a_break(text: str, count: int) -> int:
    return next((at + 1 for mark in "\n " if (at := text.rfind(mark, count // 2, count)) >= 0), count)


def _spans(markdown: str) -> list[Span]:
    if len(markdown) > _LONGEST_PARSED or markdown.count("[") > _MOST_BRACKETS:
        return []
    lines = re.split(r"\r\n?|\n", markdown)
    spans: list[Span] = []
    lists: list[int | None] = []  # each open list's next number
    gap = ""
    lead = ""
    quotes = 0
    heading = False
    table_end = False
    for token in _PARSER.parse(markdown):
        kind = token.type
        body = []
        if table_end:
            table_end = kind != "table_close"
        elif kind == "table_open" and token.map:
            table_end = True
            body = [Span("\n".join(lines[slice(*token.map)]), block="")]
        elif kind == "ordered_list_open":
            lists.append(int(token.attrs.get("start", 1)))
        elif kind == "bullet_list_open":
            lists.append(None)
        elif kind.endswith("_list_close"):
            lists.pop()
            if spans and not lists:
                gap = "\n\n"
        elif kind == "list_item_open":
            lead = lead or "  " * (len(lists) - 1)
            number = lists[-1]
            if number is None:
                lead += "• "
            else:
                lead += f"{number}. "
                lists[-1] = number + 1
        elif kind == "list_item_close" and lead:
            body = [Span("")]
        elif kind.startswith("blockquote_"):
            quotes += token.nesting
        elif kind.startswith("heading_"):
            heading = token.nesting > 0
        elif kind in ("fence", "code_block"):
            language = re.match(r"[\w+-]{0,20}", token.info.strip())
            body = [Span(token.content.removesuffix("\n"), block=language[0] if language else "")]
        elif kind == "hr":
            body = [Span("———")]
        elif kind == "inline":
            styles = ["strong"] if heading else []
            body = list(_inline(token.children or [], styles, "\n" + "> " * quotes))
        if body:
            start = "> " * quotes + lead
            if start and body[0].block is not None:
                start += "\n"
            spans += [Span(gap + start), *body]
            gap = "\n" if lists else "\n\n"
            lead = ""
    return spans


def _inline(tokens: list[Token], styles: list[str], line_break: str) -> Iterator[Span]:
    link = ""
    for before, token in pairwise([Token("", "", 0), *tokens]):
        if token.type == "link_open":
            link = str(token.attrs["href"])
        elif token.type == "link_close":
            if (
                not _LINK.fullmatch(link) and before.content != unquote(link).rpartition("/")[2]
            ):  # a file needs only its name
                yield Span(f" ({link if '://' in link else unquote(link)})")
            link = ""
        elif token.nesting > 0:
            styles.append(token.tag)
        elif token.nesting < 0:
            styles.pop()
        elif token.type.endswith("break"):
            yield Span(line_break)
        elif token.type == "image":
            yield Span(f"{token.content} ({token.attrs['src']})")
        else:
            target = link if _LINK.fullmatch(link) else ""
            yield Span(token.content, tuple(dict.fromkeys(styles)), target, token.type == "code_inline")

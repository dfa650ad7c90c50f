"""Markdown from models as HTML. HTML in it stays text, an image becomes a link, and a link leads only to the web."""

from collections.abc import Sequence
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from perdure.core.text import printable

# A longer text is shown as it is written.
_MOST_CHARACTERS = 100_000
_SCHEMES = ("http://", "https://", "mailto:")
_ELSEWHERE = {"target": "_blank", "rel": "noopener noreferrer"}


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_SCHEMES)


_parser = _Parser("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])


def to_html(text: str) -> Markup:
    if len(text) > _MOST_CHARACTERS:
        return Markup("<pre>{}</pre>").format(printable(text))
    return _rendered(text)


@lru_cache(maxsize=256)
def _rendered(text: str) -> Markup:
    tokens = _parser.parse(printable(text))
    for token in tokens:
        if alignment := str(token.attrs.pop("style", "")):  # the content policy allows no inline style
            token.attrs["class"] = alignment.partition(":")[2]
        if token.children:
            token.children = _defused(token.children)
    # Entities such as &#x202e; become characters only in parsing.
    return Markup(printable(_parser.renderer.render(tokens, _parser.options, {})))


def _defused(tokens: Sequence[Token]) -> list[Token]:
    defused = []
    for token in tokens:
        if token.type == "image":
            defused += _link_to_image(str(token.attrs["src"]), token.content)
            continue
        if token.type == "link_open":
            token.attrs |= _ELSEWHERE | {"title": token.attrs["href"]}
        defused.append(token)
    return defused


def _link_to_image(address: str, description: str) -> list[Token]:
    host = address.partition("://")[2].partition("/")[0]
    return [
        Token("link_open", "a", 1, attrs={"href": address, "title": address, **_ELSEWHERE}),
        Token("text", "", 0, content=f"[Image at {host}: {description}]" if description else f"[Image at {host}]"),
        Token("link_close", "a", -1),
    ]

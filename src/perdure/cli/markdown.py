"""A model's Markdown, made safe for a terminal."""

from rich.markdown import Markdown

from perdure.core.text import printable


class SafeMarkdown(Markdown):
    """Entities such as &#x202e; become characters only in parsing, so the text is cleaned after it."""

    def __init__(self, text: str) -> None:
        super().__init__(printable(text), hyperlinks=False, code_theme="ansi_dark")
        tokens = list(self.parsed)
        for token in tokens:
            tokens.extend(token.children or [])
            token.content = printable(token.content)
            if token.type in ("html_block", "html_inline"):  # rich would drop them
                token.type = "text" if token.type == "html_inline" else "code_block"

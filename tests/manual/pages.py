"""The manual's pages, and the examples on them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {str(path.relative_to(ROOT)): path for path in (*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md")))}
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(page, language):
    return [text for kind, text in _BLOCK.findall(PAGES[page].read_text()) if kind == language]


def prose(page):
    return _BLOCK.sub("", PAGES[page].read_text())


def shell_lines(page):
    """Without their comments."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [re.sub(r" +# .*", "", line) for line in lines]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

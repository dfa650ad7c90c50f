"""The names by which the model points at elements."""

import itertools
import re

from playwright.async_api import Locator, Page

from perdure.tools.tool import ToolError

# A ref follows an element's role and quoted name. The same letters in a page's text are left alone.
_REF = re.compile(r"""^( *- '?[\w-]+(?: "(?:[^"\\\n]|\\.)*"| /.*?/)?(?: \[[^\]\n]*\])*? \[ref=)(\w+)\]""", re.M)


class Refs:
    """Playwright counts anew in each tab, where an old ref would hit another element. A window repeats none."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._given: dict[str, str] = {}  # by Playwright's ref

    def forget(self) -> None:
        self._given = {}

    def label(self, tree: str) -> str:
        earlier = self._given
        self._given = {}

        def relabel(found: re.Match[str]) -> str:
            before, inner = found.groups()
            self._given[inner] = earlier.get(inner) or f"e{next(self._numbers)}"
            return f"{before}{self._given[inner]}]"

        return _REF.sub(relabel, tree).replace(" [cursor=pointer]", " [clickable]")

    async def locate(self, page: Page, ref: str) -> Locator:
        for inner, given in self._given.items():
            if given == ref:
                element = page.locator(f"aria-ref={inner}")
                if await element.count():
                    return element
                break
        raise ToolError(
            f"The page has no element {ref} now: it has changed, or the ref is not from its latest snapshot. "
            "Nothing was done. Call browser_snapshot for current refs."
        )

"""Outlines of source code. Python's comes from its syntax tree; all else goes by how declarations look."""

import ast
import re
from collections.abc import Iterator

from perdure.core.text import decode
from perdure.tools.tool import ToolError

MOST_LINES = 20_000
_LONGEST_LINE = 300
_MODIFIER = (
    r"(?:export|default|pub(?:\([\w ]+\))?|public|private|protected|internal|static|final|abstract|async|unsafe|const"
    r"|extern|declare|open|data|sealed|override|typedef|local|inline|suspend)"
)
_KEYWORD = (
    r"(?:def|class|fn|func|fun|function\*?|struct|enum|union|trait|interface|type|impl|mod|module|namespace|object"
    r"|record|protocol|macro_rules!|#define)"
)
_NAME = r"(?P<name>[A-Za-z_$][\w$]*)"
_STATEMENT = r"(?:return|if|else|elif|for|while|switch|case|catch|throw|new|await|yield|raise|assert|with|go|defer|not)"
_DECLARATIONS = [
    re.compile(rf"\s*(?:{_MODIFIER} +)*{_KEYWORD}(?:<[^>]*>)? +(?:\([^)]*\) *|self\.)?{_NAME}"),
    re.compile(rf"(?:{_MODIFIER} +)*(?:const|let|var|val|static) +(?:mut +)?{_NAME} *[=:]"),
    re.compile(rf"{_NAME} *(?::[^=]+)?=[^=]"),
    # A function in C or Java, a method in JavaScript, or a shell function.
    re.compile(
        rf"\s*(?!{_STATEMENT}\b)(?:[\w<>\[\],:*&]+ +){{0,6}}[*&]*(?:\w+::)?{_NAME} *\([^;\"'()]*\)[\w\s:<>,\[\]]*\{{"
    ),
    re.compile(rf"(?!{_STATEMENT}\b)(?:[\w:*&]+ +){{1,6}}[*&]*(?:\w+::)?{_NAME}\([^;\"'()]*\)$"),
]


def declared(line: str) -> str | None:
    return next((found["name"] for each in _DECLARATIONS if (found := each.match(line[:_LONGEST_LINE]))), None)


def _definitions(node: ast.AST, depth: int = 0) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            head = f"class {child.name}({', '.join(map(ast.unparse, child.bases))})".removesuffix("()")
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            keyword = "async def" if isinstance(child, ast.AsyncFunctionDef) else "def"
            head = f"{keyword} {child.name}({ast.unparse(child.args)})"
            if child.returns:
                head += f" -> {ast.unparse(child.returns)}"
        else:
            yield from _definitions(child, depth)
            continue
        yield f"{child.lineno}-{child.end_lineno}: {'  ' * depth}{head}"
        yield from _definitions(child, depth + 1)


def of_python(content: bytes) -> str:
    try:
        return "\n".join(_definitions(ast.parse(decode(content)))) or "No classes or functions."
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ToolError(f"The file does not parse: {error}.") from None


def by_look(content: bytes) -> tuple[str, bool]:
    """The outline, and whether the file has more lines than it covers."""
    source = decode(content)
    lines = enumerate(source.split("\n", MOST_LINES)[:MOST_LINES], 1)
    found = [f"{number}: {line[:_LONGEST_LINE].rstrip(' {')}" for number, line in lines if declared(line)]
    return "\n".join(found) or "No declarations.", source.count("\n") > MOST_LINES


def mentions(lines: list[str], name: str, declaring: bool) -> list[str]:
    """Of grep's PATH:LINE:TEXT, those outside comments that declare the name, or those that do not."""
    texts = ((line, re.split(r":\d+:", line, maxsplit=1)[-1]) for line in lines)
    code = ((line, text) for line, text in texts if not re.match(r"\s*(# |//|/\*|\* |-- )", text))
    return [line for line, text in code if (declared(text) == name) == declaring]

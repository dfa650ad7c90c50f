"""The code toolset. Python is outlined from its syntax tree; all else goes by how declarations look."""

import ast
import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from perdure.core.text import decode
from perdure.tools import paging
from perdure.tools.builtin.files import grep, read_bytes
from perdure.tools.context import ToolContext
from perdure.tools.tool import tool

Symbol = Annotated[str, Field(pattern=r"^[\w$.:]*[\w$]$", max_length=200), "A function, class, type or constant."]

_MOST_LINES = 20_000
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


def _declared(line: str) -> str | None:
    return next((found["name"] for each in _DECLARATIONS if (found := each.match(line[:_LONGEST_LINE]))), None)


def _python_outline(node: ast.AST, depth: int = 0) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            head = f"class {child.name}({', '.join(map(ast.unparse, child.bases))})".removesuffix("()")
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            head = f"{'async ' * isinstance(child, ast.AsyncFunctionDef)}def {child.name}({ast.unparse(child.args)})"
            head += f" -> {ast.unparse(child.returns)}" if child.returns else ""
        else:
            yield from _python_outline(child, depth)
            continue
        yield f"{child.lineno}-{child.end_lineno}: {'  ' * depth}{head}"
        yield from _python_outline(child, depth + 1)


@tool("code", "read", sandbox=True)
async def code_outline(ctx: ToolContext, path: str) -> str:
    """Outline a source file: its classes, functions and types, with their line numbers."""
    source = decode(await read_bytes(ctx, path))
    if path.endswith((".py", ".pyi")):
        try:
            return "\n".join(_python_outline(ast.parse(source))) or "No classes or functions."
        except (SyntaxError, ValueError, RecursionError) as error:
            ctx.notices.append(f"The file does not parse: {error}. This outline is a guess.")
    if source.count("\n") > _MOST_LINES:
        paging.cut_short(ctx, f"Only the first {_MOST_LINES:,} lines can be outlined.")
    lines = enumerate(source.split("\n")[:_MOST_LINES], 1)
    found = [f"{number}: {line[:_LONGEST_LINE].rstrip(' {')}" for number, line in lines if _declared(line)]
    return "\n".join(found) or "No declarations."


async def _mentions(ctx: ToolContext, symbol: str, path: str, file_glob: str, declaring: bool) -> list[str]:
    name = re.split(r"[.:]", symbol)[-1]
    lines = await grep(ctx, f"(^|[^[:alnum:]_$]){re.escape(name)}($|[^[:alnum:]_$])", path, file_glob, _MOST_LINES)
    if len(lines) == _MOST_LINES:
        paging.cut_short(ctx, f"Only the first {_MOST_LINES:,} mentions were read. Narrow the path.")
    texts = ((line, re.split(r":\d+:", line, maxsplit=1)[-1]) for line in lines)
    code = ((line, text) for line, text in texts if not re.match(r"\s*(# |//|/\*|\* |-- )", text))
    return [line for line, text in code if (_declared(text) == name) == declaring]


@tool("code", "read", sandbox=True)
async def find_definition(ctx: ToolContext, symbol: Symbol, path: str = ".", file_glob: str = "*") -> str:
    """Find where a symbol is defined in source code."""
    found = await _mentions(ctx, symbol, path, file_glob, declaring=True)
    return paging.listed(ctx, found, paging.limit_for(ctx, 100))


@tool("code", "read", sandbox=True)
async def find_references(ctx: ToolContext, symbol: Symbol, path: str = ".", file_glob: str = "*") -> str:
    """Find the lines of source code that use a symbol's name, other than its definitions and comments."""
    found = await _mentions(ctx, symbol, path, file_glob, declaring=False)
    return paging.listed(ctx, found, paging.limit_for(ctx, 500))

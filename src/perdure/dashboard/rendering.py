"""Fills the templates. Every value is escaped, and loses whatever would reorder the text around it."""

import hashlib
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from perdure.client.connection import segment
from perdure.core.durations import shown_duration
from perdure.core.text import clip, one_line, printable
from perdure.dashboard import formats
from perdure.dashboard.markdown import to_html

STATIC = Path(__file__).with_name("static")
# Their path changes with their content, so a browser need never ask for them again.
STATIC_PATH = "/static/" + hashlib.sha256(b"".join(map(Path.read_bytes, sorted(STATIC.iterdir())))).hexdigest()[:10]
# Pages hold conversations, so a browser keeps none on its disk.
PRIVATE = {"cache-control": "no-store"}


def _as_text(value: object) -> object:
    if value is None:
        return ""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return value


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["static"] = STATIC_PATH
_templates.filters |= {
    "clip": clip,
    "cost": formats.cost,
    "counted": formats.counted,
    "diff_lines": formats.diff_lines,
    "duration": shown_duration,
    "line": one_line,
    "markdown": to_html,
    "moment": formats.moment,
    "number": "{:,}".format,
    "pretty": formats.pretty,
    "segment": segment,
}


def compile_templates() -> None:
    """So that no page waits for that, and an upgrade that replaces the files changes no running dashboard."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def page(template: str, /, status: int = 200, **values: object) -> Response:
    return HTMLResponse(_templates.get_template(f"{template}.html").render(values), status)


def problem(request: Request, status: int, message: str) -> Response:
    """A page for one who reads, and JSON for an action."""
    if request.method == "GET":
        return page("problem", status, code=status, message=message)
    return JSONResponse({"error": printable(message)}, status)

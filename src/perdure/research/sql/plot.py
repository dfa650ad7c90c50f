"""Draws the result as SVG: a row for each database, and then each arm's mean with its interval."""

from html import escape

from perdure.core.text import one_line
from perdure.research.sql.records import ArmName
from perdure.research.sql.report import Summary, signed

_COLOURS: dict[ArmName, str] = {"off": "#6b7280", "control": "#e69f00", "full": "#0072b2"}
_SHIFTS: dict[ArmName, int] = {"off": -7, "control": 0, "full": 7}  # so that equal rates stay apart
_WIDTH = 760
_LEFT = 220
_RIGHT = 720
_TOP = 84
_ROW = 30


def svg(summary: Summary) -> str:
    means_top = _TOP + _ROW * len(summary.databases) + 12
    axis = means_top + _ROW * len(summary.arms) - 10
    height = axis + 44 + 20 * len(summary.against)
    shapes = [
        f'<rect width="{_WIDTH}" height="{height}" fill="white"/>',
        _text(20, 28, "Unseen questions answered with the right rows", 'font-size="16" font-weight="bold"'),
        *_legend(summary),
        *_grid(axis),
        *_databases(summary),
        *_means(summary, means_top),
    ]
    for number, (name, difference) in enumerate(summary.against.items()):
        line = f"full against {name}, in points: {signed(difference.success, scale=100)}"
        shapes.append(_text(_LEFT, axis + 46 + 20 * number, line))
    size = f'width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def _legend(summary: Summary) -> list[str]:
    shapes = []
    for number, arm in enumerate(summary.arms):
        left = _LEFT + 90 * number
        shapes += [_dot(left, 52, arm), _text(left + 10, 56, arm)]
    return [*shapes, _text(_RIGHT, 56, "Bars: 95% over databases", 'text-anchor="end"')]


def _grid(axis: int) -> list[str]:
    shapes = []
    for percent in range(0, 101, 20):
        x = _x(percent / 100)
        shapes.append(_line(x, _TOP - 16, x, axis, "#e5e7eb"))
        shapes.append(_text(x, axis + 16, f"{percent}%", 'text-anchor="middle"'))
    return shapes


def _databases(summary: Summary) -> list[str]:
    shapes = []
    for number, database in enumerate(summary.databases):
        y = _TOP + _ROW * number
        shapes.append(_text(_LEFT - 16, y + 4, one_line(database.name, 26), 'text-anchor="end"'))
        shapes.append(_line(_LEFT, y + _ROW / 2, _RIGHT, y + _ROW / 2, "#e5e7eb"))
        shapes += [_dot(_x(figures.rate), y + _SHIFTS[arm], arm) for arm, figures in database.arms.items()]
    return shapes


def _means(summary: Summary, top: int) -> list[str]:
    shapes = []
    for number, (arm, figures) in enumerate(summary.arms.items()):
        y = top + _ROW * number
        shapes.append(_text(_LEFT - 16, y + 4, f"{arm}: {figures.rate:.0%}", 'text-anchor="end" font-weight="bold"'))
        if figures.interval:
            low, high = figures.interval
            shapes.append(_line(_x(low), y, _x(high), y, _COLOURS[arm], width=3))
        shapes.append(_dot(_x(figures.rate), y, arm, radius=7))
    return shapes


def _x(rate: float) -> float:
    return round(_LEFT + rate * (_RIGHT - _LEFT), 1)


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}" stroke-width="{width}"/>'


def _dot(x: float, y: float, arm: ArmName, radius: int = 5) -> str:
    return f'<circle cx="{x}" cy="{y}" r="{radius}" fill="{_COLOURS[arm]}"/>'

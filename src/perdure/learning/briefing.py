"""What the model is told of memory and skills, within limits that do not grow with either."""

from collections.abc import Sequence

from perdure.core.text import clip, one_line
from perdure.learning import memory
from perdure.learning.skills import examples, library
from perdure.llm import tokens
from perdure.store.database import Row

INDEX_TOKENS = 3000
_LEAN_EXAMPLES = 3


def room_for(part: str, lean: bool) -> int:
    """In characters."""
    return {"profile": (2000, 300), "facts": (3000, 400), "skill": (6000, 1200)}[part][lean]


def about_user(rows: Sequence[Row]) -> str:
    return _listed("What you know about the user:", rows)


def recalled(rows: Sequence[Row], lean: bool) -> str:
    changed = not lean and any("(earlier: " in memory.line(row) for row in rows)
    ask = " Where the user has changed their mind and it matters now, check with them." * changed
    return _listed(f"From memory:{ask}", rows)


def _listed(heading: str, rows: Sequence[Row]) -> str:
    return "\n".join([heading, *map(memory.line, rows)]) if rows else ""


def index(rows: Sequence[Row]) -> str:
    """As many skills as fit, the pinned and the recently used first."""
    usable = [row for row in rows if row["state"] in library.USABLE]
    ranked = sorted(usable, key=lambda row: (not row["pinned"], not row["uses"], -row["touched_at"].timestamp()))
    lines, room = [], INDEX_TOKENS - 60
    for row in ranked:
        line = f"- {row['name']}: {one_line(row['description'], 200 if len(usable) <= 40 else 110)}"
        if (room := room - tokens.in_text(line) - 1) < 0:
            break
        lines.append(line)
    more = [f"skills_list finds {len(usable) - len(lines):,} more."] if len(lines) < len(usable) else []
    return (
        "\n".join(["Skills. When one fits the task, read it with skill_view:", *sorted(lines), *more]) if lines else ""
    )


def skill(row: Row, request: str, lean: bool, room: int) -> str:
    if lean:
        body = examples.nearest(row["body"], request, _LEAN_EXAMPLES)
        how = ""
        if "\nCommand: " in body:
            how = "\n\nCall the terminal tool with the command for the next request. Change the values to match it."
        elif "\nCall: " in body:
            how = "\n\nMake the same call for the next request. Change the values to match it."
        return f"{clip(body, room)}{how}"
    body = row["body"] if len(row["body"]) <= room else f"{row['body'][:room]}\n[… skill_view has the rest.]"
    return f"The skill {row['name']}: {row['description']}\n\n{body}{files_of(row)}"


def files_of(row: Row) -> str:
    skill = library.text_of(row)
    names = [
        f"{path} ({', '.join(found)})" if (found := skill.parameters(path)) else path for path in sorted(row["files"])
    ]
    listed = ", ".join(names[:50]) + (f" and {len(names) - 50} more" if len(names) > 50 else "")
    return f"\n\nIts files, to read with skill_view or run with skill_run: {listed}" if names else ""

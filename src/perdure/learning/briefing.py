"""What the model is told of memory and skills, within limits that grow with its context and not with either."""

from collections.abc import Sequence
from typing import Literal

from perdure.core.settings.model import ModelChoice
from perdure.core.text import clip, one_line
from perdure.learning import memory
from perdure.learning.memory import Selection
from perdure.learning.skills import examples, library
from perdure.llm import tokens
from perdure.store.skill_records import SkillContent, SkillRecord

INDEX_TOKENS = 3000
_LEAN_EXAMPLES = 3
_MOST_IDS = 20
_MOST_FILES = 50


def room_for(part: Literal["profile", "facts", "search", "skill"], model: ModelChoice) -> int:
    """In characters. At three a token, the profile takes up to a twelfth of the context."""
    window = model.context_window
    if model.is_short:
        return {"profile": max(300, window // 32), "facts": 400, "search": 8000, "skill": 1200}[part]
    rooms = {"profile": window // 4, "facts": max(3000, window // 16), "search": max(8000, window // 8), "skill": 6000}
    return rooms[part]


def about_user(profile: Selection, searchable: bool) -> str:
    """`searchable` says whether the model has the memory tool."""
    lines = [memory.line(row) for row in profile.shown]
    if profile.left_out:
        search = ""
        if searchable:
            search = " Before you rely on this list being complete, search memory with the memory tool."
        lines.append(f"[No room for {_count(profile)} about the user.{search}]")
    return _section("What you know about the user:", lines)


def overflow_notice(profile: Selection) -> str:
    """What the user is told when the prompt cannot hold all that is known of them, or ''."""
    if not profile.left_out:
        return ""
    ids = ", ".join(str(row.id) for row in profile.left_out[:_MOST_IDS])
    if len(profile.left_out) > _MOST_IDS:
        ids += ", …"
    return (
        f"The model's prompt has no room for {_count(profile)} about you (id {ids}). The model sees these only when a "
        "message bears on them. Make room with `perdure memory edit` or `perdure memory forget`, or choose a "
        "model with a larger context."
    )


def recalled(found: Selection, lean: bool, searchable: bool) -> str:
    lines = [memory.line(row) for row in found.shown]
    heading = "From memory:"
    if not lean and any("(earlier: " in line for line in lines):
        heading += " Where the user has changed their mind and it matters now, check with them."
    if found.left_out:
        search = " Search memory with the memory tool to read on." if searchable else ""
        lines.append(f"[No room for {_count(found)} that may bear on this.{search}]")
    return _section(heading, lines)


def search_results(found: Selection) -> str:
    lines = [memory.line(row) for row in found.shown]
    if found.left_out:
        lines.append(f"[No room for {_count(found)} that may match. Search for fewer or rarer words.]")
    return "\n".join(lines) or "Nothing matches."


def _section(heading: str, lines: list[str]) -> str:
    if not lines:
        return ""
    return "\n".join([heading, *lines])


def _count(selection: Selection) -> str:
    count = len(selection.left_out)
    return "1 more fact" if count == 1 else f"{count:,} more facts"


def index(rows: Sequence[SkillRecord], window: int) -> str:
    """As many skills as fit, the pinned and the recently used first."""
    usable = [row for row in rows if row.state in library.USABLE]
    ranked = sorted(usable, key=lambda row: (not row.pinned, not row.uses, -row.touched_at.timestamp()))
    lines = []
    room = min(INDEX_TOKENS, window // 12) - 60
    for row in ranked:
        line = f"- {row.name}: {one_line(row.description, 200 if len(usable) <= 40 else 110)}"
        if (room := room - tokens.in_text(line) - 1) < 0:
            break
        lines.append(line)
    lines.sort()
    if 0 < len(lines) < len(usable):
        lines.append(f"skills_list finds {len(usable) - len(lines):,} more.")
    return _section("Skills. When one fits the task, read it with skill_view:", lines)


def shortlist(rows: Sequence[SkillRecord]) -> str:
    lines = [f"- {row.name}: {one_line(row.description, 110)}" for row in rows]
    return _section("Skills that may fit. If one does, read it with skill_view:", lines)


def skill(row: SkillRecord, request: str, lean: bool, room: int) -> str:
    if lean:
        body = examples.nearest(row.body, request, _LEAN_EXAMPLES)
        how = ""
        if "\nCommand: " in body:
            how = "\n\nCall the terminal tool with the command for the next request. Change the values to match it."
        elif "\nCall: " in body:
            how = "\n\nMake the same call for the next request. Change the values to match it."
        return f"{clip(body, room)}{how}"
    body = row.body[:room]
    if len(row.body) > room:
        body += "\n[… skill_view has the rest.]"
    return f"The skill {row.name}: {row.description}\n\n{body}{files_of(row, row.name)}"


def files_of(row: SkillContent, name: str) -> str:
    if not row.files:
        return ""
    skill = library.text_of(row, name)
    entries = []
    for path in sorted(row.files)[:_MOST_FILES]:
        if parameters := skill.parameters(path):
            entries.append(f"{path} ({', '.join(parameters)})")
        else:
            entries.append(path)
    listed = ", ".join(entries)
    if len(row.files) > _MOST_FILES:
        listed += f" and {len(row.files) - _MOST_FILES} more"
    return f"\n\nIts files, to read with skill_view or run with skill_run: {listed}"

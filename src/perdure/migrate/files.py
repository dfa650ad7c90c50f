"""Reading the kinds of file that both agents keep. Nothing here writes to the source."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import json5
import yaml

from perdure.core.errors import LimitError, UsageError
from perdure.core.secrets import is_secret, read_variables
from perdure.core.skills import sources
from perdure.core.skills.format import slug
from perdure.core.text import MAX_NESTING, read_text, typo_advice
from perdure.migrate.import_plan import ImportPlan, PlannedFact, Table
from perdure.schemas.memory import FactKind

MAX_FILE_BYTES = 20_000_000
# Their parsers are written in Python, and would take many minutes over a file of the full size.
_LONGEST_YAML = 500_000
_LONGEST_JSON5 = 100_000
_MOST_VALUES = 200_000
_KEY_AND_WIDE_SPACE = re.compile(r"^ {0,100}[\w-]{1,100}:[\u00a0\u202f\u3000]", re.M)
_MOST_SCRIPTS = 1000
_NOT_SCRIPTS = {".env", ".git", ".venv", "venv", "node_modules", "__pycache__"}
_FACT_CHARACTERS = 2000  # recall passes over what does not fit its budget


def text_of(path: Path) -> str:
    """Empty if there is no such file."""
    if not path.exists():
        return ""
    if not path.is_file():
        raise UsageError(f"{path} is not a file.")
    return read_text(path, MAX_FILE_BYTES)


def document(path: Path) -> Any:
    """YAML, JSON or JSON5. An error names the line, but quotes nothing, since the line may hold a key."""
    if not (text := text_of(path)).strip():
        return {}
    hint = typo_advice(text)
    if path.suffix == ".yaml" and len(text) > _LONGEST_YAML:
        raise LimitError(f"{path} has more than {_LONGEST_YAML:,} characters.")
    if path.suffix == ".yaml" and _KEY_AND_WIDE_SPACE.search(text):
        raise UsageError(f"{path} has a key that YAML would take for text.{hint}")
    try:
        value = _parse(text, path.suffix)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"{path}, line {line} is not valid YAML: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid: {str(error).replace('<string>:', 'line ')[:200]}.{hint}") from None
    _check_size(path, value)
    return {} if value is None else value


def _parse(text: str, suffix: str) -> Any:
    if suffix == ".yaml":
        return yaml.safe_load(text)
    try:
        return json.loads(text)
    except ValueError:
        if len(text) > _LONGEST_JSON5:
            raise
        return json5.loads(text)


def _check_size(path: Path, value: Any) -> None:
    """YAML's aliases let a small file stand for an endless value."""
    pending = [(value, 0)]
    for item, depth in pending:
        if depth > MAX_NESTING or len(pending) > _MOST_VALUES:
            raise LimitError(f"{path} has more than {_MOST_VALUES:,} values or {MAX_NESTING} levels.")
        if isinstance(item, dict):
            pending.extend((each, depth + 1) for each in item.values())
        elif isinstance(item, list):
            pending.extend((each, depth + 1) for each in item)


def table(value: Any, *path: str) -> Table:
    """The table at a path, or an empty one."""
    for key in path:
        value = table(value).get(key)
    if value and not isinstance(value, dict):
        if path:
            raise UsageError(f"Expected a table of names and values under {'.'.join(path)}.")
        raise UsageError("Expected a table of names and values.")
    return value or {}


def listed(value: Any) -> list[Any]:
    """People write one item where a list belongs."""
    if isinstance(value, list):
        return value
    if value in (None, ""):
        return []
    return [value]


def variables(found: ImportPlan) -> dict[str, str]:
    """The source's .env. Its secrets are noted as keys."""
    path = found.path / ".env"
    with found.reading(path):
        if path.is_file():
            every = {name: value for name, value in read_variables(path).items() if value}
            add_keys(found, every)
            return every
    return {}


def add_keys(found: ImportPlan, variables: dict[str, str]) -> None:
    for name, value in variables.items():
        if is_secret(name, value) and not name.startswith("PERDURE_"):
            found.keys[name] = value


def add_facts(found: ImportPlan, path: Path, entries: list[str], kind: FactKind, time: str | None = None) -> None:
    for entry in entries:
        entry = "\n".join(line.rstrip() for line in entry.replace("\u00a0", " ").split("\n"))
        for piece in re.findall(rf"\S.{{0,{_FACT_CHARACTERS - 1}}}(?=\s|\Z)|\S{{1,{_FACT_CHARACTERS}}}", entry, re.S):
            found.facts.append(
                PlannedFact(text=piece.strip(), kind=kind, source=f"{found.source}:{path.name}", time=time)
            )


def markdown_entries(text: str) -> Iterator[str]:
    """Each paragraph or top-level bullet, after the subheading that it stands under."""
    from markdown_it import MarkdownIt

    lines = text.split("\n")
    heading = ""
    for token in MarkdownIt().disable("inline").parse(text):
        if token.map and token.level == (token.type == "list_item_open") and "_list_" not in token.type:
            block = "\n".join(lines[slice(*token.map)]).strip()
            if token.type == "heading_open" and token.tag == "h1":
                heading = ""
            elif token.type == "heading_open":
                heading = block.split("\n")[0].strip("# ")
            elif token.type != "hr" and (block := re.sub(r"^[-*+](\s+|$)", "", block)):
                yield f"{heading}: {block}" if heading else block


def add_skills(found: ImportPlan, root: Path) -> None:
    """Every skill under a folder, read as the service will read it. Of two with one name, the first found wins."""
    with found.reading(root):
        for main in sources.main_files(root):
            if any(part.startswith(".") for part in main.parent.relative_to(root).parts):
                continue
            one = sources.read_one(main)
            if not one.skill:
                found.skip(one.path, one.problem)
            elif not found.skills.setdefault(one.skill.name, main.parent).samefile(main.parent):
                found.skip(one.path, f"It has the same name as {found.skills[one.skill.name]}.")
        for archive in sorted({*root.glob(".archive"), *root.glob("*/.archive")}):
            found.skip(archive, "Archived skills stay behind. `perdure skills install PATH` brings one.")


def add_outside_skills(found: ImportPlan, root: Path) -> None:
    """From a folder that the settings name."""
    if root.is_dir():
        add_skills(found, root)
    else:
        found.skip(root, "The settings name this folder of skills, but it does not exist here.")


def switch_off_skills(found: ImportPlan, names: list[Any]) -> None:
    """By a skill's own name or its folder's."""
    wanted = {slug(str(name)) for name in names}
    for name, folder in found.skills.items():
        if wanted & {name, slug(folder.name)}:
            found.skill_marks[name] = ["archive"]


def add_scripts(found: ImportPlan, folder: Path, target: str) -> None:
    """A whole folder, since scripts use each other."""
    paths = sorted(
        path for path in folder.rglob("*") if path.is_file() and not _NOT_SCRIPTS & set(path.relative_to(folder).parts)
    )
    if len(paths) > _MOST_SCRIPTS or sum(path.stat().st_size for path in paths) > MAX_FILE_BYTES:
        raise LimitError(
            f"It has over {_MOST_SCRIPTS:,} files or {MAX_FILE_BYTES:,} bytes. Copy what your jobs need to {target}."
        )
    found.files |= {f"{target}/{path.relative_to(folder)}": path.read_bytes() for path in paths}
    for path in sorted(path for name in _NOT_SCRIPTS - {"__pycache__"} for path in folder.glob(name)):
        found.skip(path, "Only the scripts themselves are copied.")

"""A skill's versions, as the owner is shown them."""

import base64
import difflib
from collections.abc import Iterator

from perdure.core.skills import format
from perdure.learning.skills import library
from perdure.schemas.skills import SkillDetail, SkillDiff, SkillVersion
from perdure.store import skills
from perdure.store.database import Query
from perdure.store.skill_records import SkillContent, SkillRecord


async def detail(db: Query, row: SkillRecord, version: int | None, with_contents: bool) -> SkillDetail:
    chosen: SkillContent = row
    if version is not None:
        chosen = await library.version_of(db, row, version)
    contents = None
    if with_contents:
        files = await skills.files(db, row.owner, chosen.files)
        contents = {path: base64.b64encode(data).decode() for path, data in files.items()}
    return SkillDetail.of(
        row.public(),
        **dict(chosen.figures()),
        description=chosen.description,
        body=chosen.body,
        text=format.render(library.text_of(chosen, row.name)),
        files=sorted(chosen.files),
        contents=contents,
    )


async def history(db: Query, row: SkillRecord) -> list[SkillVersion]:
    return [
        SkillVersion.of(each, **dict(each.figures()), current=each.version == row.version)
        for each in await skills.versions(db, row.id)
    ]


async def difference(db: Query, row: SkillRecord, old: int | None, new: int | None) -> SkillDiff:
    """By default, between the current version and the one before it."""
    after = await library.version_of(db, row, new or row.version)
    old = old or after.previous
    old_files = {}
    if old:
        old_files = await _all_files(db, await library.version_of(db, row, old), row.name)
    new_files = await _all_files(db, after, row.name)

    lines: list[str] = []
    for path in sorted(old_files | new_files):
        lines += _file_difference(path, old_files.get(path, b""), new_files.get(path, b""), old or 0, after.version)
    return SkillDiff(name=row.name, old=old, new=after.version, diff="\n".join(lines))


async def _all_files(db: Query, version: SkillContent, name: str) -> dict[str, bytes]:
    skill = await library.with_files(db, version, name)
    return {format.MAIN_FILE: format.render(skill).encode(), **skill.files}


def _file_difference(path: str, before: bytes, after: bytes, old: int, new: int) -> Iterator[str]:
    if before == after:
        return
    if b"\0" in before + after or len(before + after) > format.MAX_MAIN_BYTES:
        yield f"{path} differs"
        return
    old_lines = before.decode(errors="replace").splitlines()
    new_lines = after.decode(errors="replace").splitlines()
    yield from difflib.unified_diff(old_lines, new_lines, f"{old}/{path}", f"{new}/{path}", lineterm="")

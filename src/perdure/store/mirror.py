"""What the Markdown mirror needs to know of facts and skills, and of the files that it wrote."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from perdure.schemas.memory import FactKind, FactState
from perdure.store.database import Query

TOPIC = "mirror"  # triggers notify it of every change to the default owner's facts and stored skills
_REVISIONS_KEPT = 500


@dataclass(frozen=True)
class MirroredFact:
    id: int
    kind: FactKind
    project: str
    text: str
    source: str
    state: FactState
    successor: int | None
    created_at: datetime


@dataclass(frozen=True)
class MirroredSkill:
    id: int
    name: str
    version: int
    digest: str
    is_usable: bool


async def facts(db: Query, owner: str) -> list[MirroredFact]:
    """Those of every state."""
    sql = "SELECT id, kind, project, text, source, state, successor, created_at FROM facts WHERE owner = %s ORDER BY id"
    return await db.records(MirroredFact, sql, [owner])


async def skills(db: Query, owner: str, name: str | None = None) -> list[MirroredSkill]:
    """The stored skills of every state, or the one of that name."""
    return await db.records(
        MirroredSkill,
        """SELECT s.id, s.name, s.version, v.digest, s.state IN ('active', 'stale') AS is_usable
           FROM skills s JOIN skill_versions v ON v.skill_id = s.id AND v.version = s.version
           WHERE s.owner = %s AND s.place = '' AND s.name = coalesce(%s, s.name)""",
        [owner, name],
    )


async def add_revision(db: Query, revision: str, fact_ids: Sequence[int]) -> None:
    await db.execute(
        """INSERT INTO mirror_revisions (revision, facts) VALUES (%s, %s::bigint[])
           ON CONFLICT (revision) DO UPDATE SET written_at = now()""",
        [revision, [*fact_ids]],
    )
    # A revision begins with the name of its file.
    await db.execute(
        """DELETE FROM mirror_revisions WHERE revision IN (
               SELECT revision FROM mirror_revisions WHERE split_part(revision, '-', 1) = split_part(%s, '-', 1)
               ORDER BY written_at DESC OFFSET %s)""",
        [revision, _REVISIONS_KEPT],
    )


async def facts_in(db: Query, revision: str) -> list[int] | None:
    """None if the revision is another database's, or too old."""
    found: list[int] | None = await db.value("SELECT facts FROM mirror_revisions WHERE revision = %s", [revision])
    return found


async def erased_among(db: Query, texts: Sequence[str]) -> set[str]:
    sql = """SELECT given FROM unnest(%s::text[]) given
             WHERE EXISTS (SELECT FROM mirror_erased WHERE digest = mirror_digest(salt, given))"""
    return set(await db.values(sql, [[*texts]]))

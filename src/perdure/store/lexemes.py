"""Postgres's stemmer, for the words by which facts and skills are recalled."""

from collections.abc import Sequence

from perdure.store.database import Query


async def of(db: Query, texts: Sequence[str]) -> list[list[str]]:
    return await db.values(
        """SELECT tsvector_to_array(to_tsvector('english', text)) AS words
           FROM unnest(%s::text[]) WITH ORDINALITY AS given (text, n) ORDER BY n""",
        [list(texts)],
    )

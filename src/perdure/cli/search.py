"""search."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perdure.cli.output import Flag, Json, print_json, print_markdown, say, tell
from perdure.client import SyncClient
from perdure.client.resources.search import SearchOptions
from perdure.core.errors import UsageError
from perdure.core.text import read_text
from perdure.schemas.search import SearchHit

_QUERIES_A_REQUEST = 200


def search(
    query: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    *,
    queries: Path | None = None,
    limit: int = 10,
    after: str | None = None,
    before: str | None = None,
    role: Literal["user", "assistant", "tool"] | None = None,
    directory: str | None = None,
    session: str | None = None,
    summarize: Flag = False,
    json: Json = False,
) -> None:
    """Search past sessions. Any text is a query, and not every word has to match.

    Parameters
    ----------
    queries
        A file of queries, one a line.
    limit
        The most hits for each query.
    after
        An ISO date or time, such as 2026-03-01.
    before
        Likewise.
    role
        Only messages with this role.
    directory
        Only sessions whose workspace is this folder, or inside it.
    session
        Only this session.
    summarize
        Have the model answer from the hits, citing them.
    """
    if (query is None) == (queries is None) or (queries and summarize):
        raise UsageError("Give either a query or --queries FILE. --summarize takes a single query.")
    lines = [query or ""]
    if queries:
        lines = _lines_of(queries)
    options = SearchOptions(
        limit=limit,
        after=_moment(after),
        before=_moment(before),
        role=role,
        directory=directory and os.path.realpath(directory),
        session=session,
    )
    if summarize:
        _answer(lines[0], options, json)
        return
    results: list[list[SearchHit]] = []
    with SyncClient() as client:
        for start in range(0, len(lines), _QUERIES_A_REQUEST):
            results += client.search.find_many(lines[start : start + _QUERIES_A_REQUEST], **options)
    if json:
        print_json(results if queries else results[0])
        return
    for line, hits in zip(lines, results, strict=True):
        if queries:
            say(f"# {line}")
        _show(hits)


def _answer(question: str, options: SearchOptions, as_json: bool) -> None:
    with SyncClient() as client:
        client.hand_over_keys()
        found = client.search.answer(question, **options)
    if as_json:
        print_json(found)
        return
    if found.answer:
        print_markdown(f"{found.answer}\n")
    _show(found.hits)


def _lines_of(file: Path) -> list[str]:
    """A blank line between queries keeps its place, so that the results line up with the file."""
    text = read_text(file, 50_000_000).rstrip()
    return text.split("\n") if text else []


def _moment(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        return datetime.fromisoformat(text).astimezone()
    except ValueError:
        raise UsageError(f"{text!r} is not an ISO date or time, such as 2026-03-01 or 2026-03-01T14:00.") from None


def _show(hits: list[SearchHit]) -> None:
    if not hits:
        tell("Nothing was found.")
    for number, hit in enumerate(hits, 1):
        say(f"[{number}] {hit.time.date()}  {hit.session}  {hit.title}")
        for line in hit.lines(own_length=400, nearby_length=100):
            say(f"  {line}")

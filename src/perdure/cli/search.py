"""search."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from perdure.cli.output import Flag, Json, print_json, print_markdown, say, tell
from perdure.client import SyncClient
from perdure.core.errors import UsageError
from perdure.core.text import one_line, read_text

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
    after
        An ISO date or time, such as 2026-03-01.
    before
        Likewise.
    directory
        Only sessions whose workspace is this folder, or inside it.
    summarize
        Have the model answer from the hits, citing them.
    """
    if (query is None) == (queries is None) or (queries and summarize):
        raise UsageError("Give either a query or --queries FILE. --summarize takes a single query.")
    lines = _lines_of(queries) if queries else [query or ""]
    body = {"limit": limit, "after": _moment(after), "before": _moment(before), "role": role, "session": session}
    body["directory"] = directory and os.path.realpath(directory)
    with SyncClient() as client:
        if summarize:
            client.hand_over_keys()
            found = client.request("POST", "/v1/search/answer", body | {"queries": lines})
            if json:
                return print_json(found)
            if found["answer"]:
                print_markdown(f"{found['answer']}\n")
            return _show(found["hits"])
        parts = [lines[start : start + _QUERIES_A_REQUEST] for start in range(0, len(lines), _QUERIES_A_REQUEST)]
        results = [
            hits
            for part in parts
            for hits in client.request("POST", "/v1/search", body | {"queries": part}, repeatable=True)
        ]
    if json:
        return print_json(results if queries else results[0])
    for line, hits in zip(lines, results, strict=True):
        if queries:
            say(f"# {line}")
        _show(hits)
    return None


def _lines_of(file: Path) -> list[str]:
    """A blank line between queries keeps its place, so that the results line up with the file."""
    text = read_text(file, 50_000_000).rstrip()
    return text.split("\n") if text else []


def _moment(text: str | None) -> str | None:
    try:
        return text and datetime.fromisoformat(text).astimezone().isoformat()
    except ValueError:
        raise UsageError(f"{text!r} is not an ISO date or time, such as 2026-03-01 or 2026-03-01T14:00.") from None


def _show(hits: list[dict[str, Any]]) -> None:
    if not hits:
        tell("Nothing was found.")
    for number, hit in enumerate(hits, 1):
        say(f"[{number}] {hit['time'][:10]}  {hit['session']}  {hit['title']}")
        for near in hit["window"]:
            own = near["message"] == hit["message"]
            if text := one_line(hit["text"], 400) if own else one_line(near["text"], 100):
                say(f"  {'>' if own else ' '} {near['name'] or near['role']}: {text}")

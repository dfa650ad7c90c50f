"""OpenClaw's transcripts: in files, in SQLite, and in the archives of either."""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from perdure.core.errors import LimitError, UsageError, require_extra
from perdure.core.text import read_blocks
from perdure.migrate.database import Database, copy_of
from perdure.migrate.import_plan import ImportPlan, Table
from perdure.migrate.openclaw_state import databases

_MOST_TRANSCRIPT_BYTES = 500_000_000
_FOLDERS = ("agents/*/sessions", "sessions")
_DELETED = ("sessions that you deleted", "They were deleted in OpenClaw.")


def messages(found: ImportPlan) -> Iterator[Table]:
    """Transcripts that /new or /reset set aside are history too. A message may come twice, from a file and a row."""
    for path in databases(found.path):
        with found.reading(path), copy_of(path) as database:
            yield from _in_database(found, database, path)
    for file in sorted(file for folder in _FOLDERS for file in found.path.glob(f"{folder}/*.jsonl*")):
        if ".jsonl.deleted." in file.name:
            found.skip(*_DELETED)
        elif file.suffix == ".jsonl" or ".jsonl.reset." in file.name:
            with found.reading(file):
                yield from _in_lines(found, str(file), file.name.partition(".")[0], _lines_of(file))


def _in_database(found: ImportPlan, database: Database, path: Path) -> Iterator[Table]:
    for row in database.rows("session_transcript_archives"):
        if row["reason"] == "deleted":
            found.skip(*_DELETED)
            continue
        with found.reading(what := f"{path}, {row['archive_name']}"):
            content = _unpacked(row["archive_blob"]) if row["encoding"] == "zstd" else row["archive_blob"]
            yield from _in_lines(found, what, row["session_id"], content.split(b"\n"))
    chunks = list(database.rows("session_transcript_cold_archive_chunks", "session_id, chunk_index"))
    chunked = {row["session_id"] for row in chunks}
    whole = (row for row in database.rows("session_transcript_cold_archives") if row["session_id"] not in chunked)
    for row in (*chunks, *whole):
        with found.reading(what := f"{path}, the cold archive of session {row['session_id']}"):
            packed = (
                row["archive_blob"]
                or (path.parent.parent / "sessions/cold" / Path(row["archive_name"]).name).read_bytes()
            )
            records = map(json.loads, _unpacked(packed).splitlines())
            yield from _in_lines(
                found,
                what,
                row["session_id"],
                (each["row"]["event_json"] for each in records if each["kind"] == "event"),
            )
    for row in database.rows("transcript_events", "session_id, seq"):
        with found.reading(f"{path}, event {row['seq']} of session {row['session_id']}"):
            yield from _in_entry(row["session_id"], row["seq"], row["event_json"] or _unpacked(row["event_zstd"]))


def _lines_of(file: Path) -> Iterator[str | bytes]:
    if file.suffix == ".zst":
        yield from _unpacked(file.read_bytes()).split(b"\n")
        return
    for block in read_blocks(file, _MOST_TRANSCRIPT_BYTES):
        yield from block.removesuffix("\n").split("\n")


def _unpacked(packed: bytes) -> bytes:
    zstandard = require_extra("zstandard", "openclaw")
    content = bytearray()
    try:
        reader = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(packed), read_across_frames=True)
        while block := reader.read(1 << 20):
            content += block
            if len(content) > _MOST_TRANSCRIPT_BYTES:
                raise LimitError(f"It unpacks to more than {_MOST_TRANSCRIPT_BYTES:,} bytes.")
    except zstandard.ZstdError as error:
        raise UsageError(f"It is damaged: {error}") from None
    return bytes(content)


def _in_lines(found: ImportPlan, where: str, session: str, lines: Iterable[str | bytes]) -> Iterator[Table]:
    for number, line in enumerate(lines, 1):
        with found.reading(f"{where}, line {number}"):
            if line.strip():
                yield from _in_entry(session, number, line)


def _in_entry(session: str, number: int, written: str | bytes) -> Iterator[Table]:
    """Its message, if it is one."""
    entry = json.loads(written)
    if entry.get("type") != "message":
        return
    message = entry["message"]
    calls = []
    if isinstance(message.get("content"), list):
        calls = [part for part in message["content"] if part.get("type") == "toolCall"]
    yield {
        "session": session,
        "id": str(entry.get("id") or number),
        "role": {"toolResult": "tool"}.get(message["role"], message["role"]),
        "content": message.get("content"),
        "time": entry.get("timestamp"),
        "name": message.get("toolName"),
        "tool_calls": calls,
        "tool_call_id": message.get("toolCallId"),
    }

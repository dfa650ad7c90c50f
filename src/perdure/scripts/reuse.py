"""Which results of the journal a retry is handed again."""

from collections.abc import Iterable

from perdure.store.script_calls import Entry


def reusable(earlier: Iterable[Entry]) -> dict[str, Entry]:
    """The results of earlier attempts that a retry is handed again, by their keys. Give the oldest attempt first.

    A call that failed is made again. If an equal call succeeded after it, the failure is kept, so that a script that
    tries until it succeeds does not succeed twice.
    """
    latest = {entry.key: entry for entry in earlier}
    last_success: dict[str, int] = {}
    for entry in latest.values():
        digest, repeat = _parts(entry.key)
        if not entry.failed:
            last_success[digest] = max(repeat, last_success.get(digest, 0))

    def is_kept(entry: Entry) -> bool:
        digest, repeat = _parts(entry.key)
        return repeat <= last_success.get(digest, -1)

    return {key: entry for key, entry in latest.items() if is_kept(entry)}


def key_of(digest: str, repeat: int) -> str:
    return f"{digest}.{repeat}"


def _parts(key: str) -> tuple[str, int]:
    digest, _, repeat = key.partition(".")
    return digest, int(repeat)

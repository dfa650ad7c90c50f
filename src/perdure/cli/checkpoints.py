"""diff and rewind."""

import sys
from functools import partial

from perdure.cli.output import Flag, Json, interactive, print_json, print_result, say, tell
from perdure.cli.prompting import confirm
from perdure.client import SyncClient
from perdure.core.errors import UsageError
from perdure.core.text import one_line
from perdure.schemas.checkpoints import Rewind, named


def diff(session: str, *, json: Json = False) -> None:
    """Show what a session has changed in its workspace, by commands too, as a unified diff."""
    with SyncClient() as client:
        client.hand_over_keys()
        found = client.sessions.diff(session)
    if json:
        print_json(found)
        return
    if not found.files:
        tell("No changes.")
    elif sys.stdout.isatty():
        say(found.diff.removesuffix("\n"))
    else:  # exactly, so that it can be applied
        sys.stdout.buffer.write(found.diff.encode())
    for note in found.notes:
        tell(note)


def rewind(
    session: str,
    *,
    to: str | None = None,
    undo: Flag = False,
    force: Flag = False,
    dry_run: Flag = False,
    yes: Flag = False,
    json: Json = False,
) -> int:
    """Put a session's files and conversation back as they were before a turn.

    Parameters
    ----------
    to
        The id or number of the first turn to take back; by default the last.
    undo
        Undo the last rewind.
    force
        Overwrite files that were edited since. Otherwise they are kept.
    dry_run
        Only say what would be done.
    yes
        Do not ask, even in a terminal.
    """
    if undo and to:
        raise UsageError("--undo takes back the last rewind, and has no --to.")
    with SyncClient() as client:
        client.hand_over_keys()
        act = partial(client.sessions.rewind, session, to)
        if undo:
            act = partial(client.sessions.undo_rewind, session)
        if interactive() and not (yes or dry_run):
            planned = act(force=force, dry_run=True)
            tell(_report(planned, undo, is_planned=True))
            if not confirm("Go ahead?"):
                return 1
            force = force or (bool(planned.kept) and confirm(f"Also overwrite {named(planned.kept)}?"))
        done = act(force=force, dry_run=dry_run)
    print_result(done, _report(done, undo, dry_run), json)
    if not (undo or dry_run):
        forcing = " To overwrite what was kept, then rewind again with --force." if done.kept and not force else ""
        tell(f"`perdure rewind {session} --undo` takes this back.{forcing}")
    return 0


def _report(rewound: Rewind, undo: bool, is_planned: bool) -> str:
    turn = f"{rewound.turn}, “{one_line(rewound.text, 60)}”"
    if undo:
        heading = f"This would bring back {turn}." if is_planned else f"Brought back {turn}."
    else:
        heading = f"This would go back to before {turn}." if is_planned else f"Back to before {turn}."
    return "\n".join([heading, *rewound.described()])

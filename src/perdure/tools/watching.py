"""Which files a turn may have watched. Watching happens on the session's host, outside any sandbox."""

from perdure.core.markers import FILE_EVENT
from perdure.scripts import files
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import registry
from perdure.tools.risk.paths import is_within
from perdure.tools.tool import ToolError


def require_right(turn: TurnRecord, session: SessionRecord, event: str) -> None:
    if not event.startswith(FILE_EVENT):
        return
    if not registry.permitted(registry.built_in()["file_info"], turn):
        raise ToolError("Watching a file needs the file tools, which are not allowed here.")
    path = files.absolute(event, session.directory).removeprefix(FILE_EVENT)
    if turn.settings.backend(turn.backend).kind != "local" and not is_within(path, session.directory):
        raise ToolError(f"From the backend {turn.backend}, only files in {session.directory} can be watched.")

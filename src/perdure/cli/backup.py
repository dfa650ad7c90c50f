"""backup and restore."""

import time
from pathlib import Path

from perdure.cli.output import Flag, Json, print_json, say, tell
from perdure.core.home import Home
from perdure.infra import backup as archive


def backup(file: Path | None = None, *, force: Flag = False, json: Json = False) -> None:
    """Save the whole home, database and keys included, to one private file. Work goes on meanwhile.

    Parameters
    ----------
    file
        A file, or a folder to put it in. A new name with no ending is made a folder. By default, this directory.
    force
        Replace the file if it exists.
    """
    target = (file or Path()).expanduser().resolve()
    if not (target.suffix or target.exists()):
        target.mkdir(mode=0o700, parents=True)
    if target.is_dir():
        target /= time.strftime("perdure-%Y%m%d-%H%M%S.tar.gz")
    archive.save(Home.find(), target, force)
    if json:
        print_json({"file": str(target), "bytes": target.stat().st_size})
        return
    say(str(target))
    tell("It holds your keys and conversations, unencrypted. Keep it somewhere private.")


def restore(file: Path, *, force: Flag = False, json: Json = False) -> None:
    """Bring a home back from a backup. The stack is left stopped.

    Parameters
    ----------
    force
        Restore into a home that is in use. What it holds is set aside, not removed.
    """
    home = Home.find()
    was_marked = home.new_marker.exists()
    home.new_marker.unlink(missing_ok=True)  # or an empty home would count as in use
    try:
        manifest, aside = archive.restore(home, file.expanduser(), force)
    except BaseException:
        if was_marked:
            home.new_marker.touch()
        raise
    if json:
        print_json({"home": str(home.path), "backup": manifest, "set_aside": aside and str(aside)})
        return
    say(f"Restored the backup of {manifest['created_at']} into {home.path}.")
    if aside:
        say(f"What was there is in {aside}, which works as a PERDURE_HOME of its own.")
    if manifest["home"] != str(home.path):
        say(f"Sessions and jobs that worked inside {manifest['home']} will work in this home.")
    say("Unfinished turns, jobs and chat platforms resume at the next start, so stop the original first.")

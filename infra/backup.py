"""A home in one file: a tar.gz of manifest.json, database.dump and home/.

Temporal's database is left out, since the reconciler rebuilds it from the rows.
"""

import gzip
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import time
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NotRequired, TypedDict, cast
from urllib.parse import unquote, urlsplit

from perdure import __version__
from perdure.core.errors import ConflictError, PerdureError, UsageError
from perdure.core.home import CHECKPOINTS, SCRATCH, UPGRADE_BACKUPS, Home, read_json
from perdure.core.ids import GENERATION_MARK, token
from perdure.core.secrets import Secrets, redact, save_key
from perdure.infra import stack
from perdure.infra.postgres import Postgres

FORMAT = 1
_DATABASE = "PERDURE_DATABASE_URL"
_ASIDE = "before-restore-"
_TOO_NEW = b"SET transaction_timeout = 0;"
_KEPT_APART = (UPGRADE_BACKUPS, SCRATCH, CHECKPOINTS)
_SCRATCH = ("run", "logs", *_KEPT_APART)
_SANDBOXES = "sandboxes"
_UPGRADE_BACKUPS_KEPT = 2
_OUTPUT_BYTES = 1_000_000  # from the end of a command's output
# Nothing that is named after the restore can meet a name from before it. Followers resume from an event's id.
_RENAME = """
UPDATE public.installation SET id = split_part(id, '{mark}', 1) || '{mark}{generation}';
SELECT setval('public.events_id_seq', greatest(last_value, extract(epoch FROM now())::bigint * 100000))
FROM public.events_id_seq;
"""
_LEFT_OUT = {*_SCRATCH, "stack/postgres", "stack/postgres-id", "stack/temporal", "stack/ports.json"}


class Manifest(TypedDict):
    """What a backup says of itself."""

    format: int
    version: str
    home: str
    created_at: str
    left_out: NotRequired[list[str]]  # folders of the home that a restore leaves as they are


def save(home: Home, target: Path, force: bool = False) -> None:
    """Write a backup to `target`, which appears only once it is complete."""
    if target.exists() and not force:
        raise ConflictError(f"{target} exists. Choose another name, or add --force.")
    if not target.parent.is_dir():
        raise UsageError(f"There is no folder {target.parent}.")
    stack.up(home)
    _write(home, target, [])


def save_before_migration(home: Home, migration: int) -> Path:
    """A migration changes no files, so the large folders are left out."""
    target = home.folder(UPGRADE_BACKUPS) / f"before-{migration:04}.tar.gz"
    _write(home, target, ["workspaces", _SANDBOXES])
    for older in home.upgrade_backups()[:-_UPGRADE_BACKUPS_KEPT]:
        older.unlink()
    return target


def _write(home: Home, target: Path, left_out: list[str]) -> None:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    manifest = Manifest(format=FORMAT, version=__version__, home=str(home.path), created_at=now)
    if left_out:
        manifest["left_out"] = left_out
    described = json.dumps(manifest).encode()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".perdure-backup-") as scratch:
        dump = Path(scratch, "database.dump")
        staged = Path(scratch, "backup")
        _client(home, "pg_dump", "--format=custom", "--compress=0", f"--file={dump}")
        staged.touch(mode=0o600)
        with tarfile.open(staged, "w:gz", compresslevel=4) as tar:
            entry = tarfile.TarInfo("manifest.json")
            entry.size = len(described)
            tar.addfile(entry, io.BytesIO(described))
            tar.add(dump, "database.dump")
            for path in sorted(home.path.iterdir()):
                if path.name not in left_out:
                    # A link at the top, as into a folder of dotfiles, is saved as what it leads to.
                    _add(tar, path.resolve(), path.name, {Path(scratch), target})
        with staged.open("rb") as file:
            os.fsync(file.fileno())
        staged.replace(target)


def _add(tar: tarfile.TarFile, path: Path, name: str, skipped: set[Path]) -> None:
    if name in _LEFT_OUT or name.startswith(_ASIDE) or path in skipped:
        return
    with suppress(FileNotFoundError):  # the agent goes on working, and may remove a file meanwhile
        if re.fullmatch(f"{_SANDBOXES}/[^/]+/commands/[^/]+/output", name) and path.is_file() and not path.is_symlink():
            _add_end(tar, path, name)
        elif path.is_symlink() or path.is_file() or path.is_dir():
            tar.add(path, f"home/{name}", recursive=False)
        if path.is_dir() and not path.is_symlink():
            for child in sorted(path.iterdir()):
                _add(tar, child, f"{name}/{child.name}", skipped)


def _add_end(tar: tarfile.TarFile, path: Path, name: str) -> None:
    with path.open("rb") as file:
        entry = tar.gettarinfo(arcname=f"home/{name}", fileobj=file)
        file.seek(max(0, entry.size - _OUTPUT_BYTES))
        end = file.read(_OUTPUT_BYTES)
    entry.size = len(end)
    tar.addfile(entry, io.BytesIO(end))


def restore(home: Home, source: Path, force: bool = False) -> tuple[Manifest, Path | None]:
    """Restore a backup, wholly or not at all. Returns its manifest, and where the home's earlier content went."""
    if not source.is_file():
        raise UsageError(f"There is no file {source}.")
    if not force and any(path.is_file() or any(path.rglob("*")) for path in _content(home, source)):
        raise ConflictError(f"{home.path} is in use. Set PERDURE_HOME to a new folder, or add --force.")
    # The database that this home names outranks the one in the backup's .env. Empty means the embedded one.
    database = Secrets(home).get(_DATABASE) or os.environ.get(_DATABASE)
    with tempfile.TemporaryDirectory(dir=home.run) as scratch:
        manifest = _unpack(source, Path(scratch))
        # Running commands write to the present sandboxes, whose claims also keep them from starting again.
        kept = [_SANDBOXES, *_KEPT_APART, *manifest.get("left_out", [])]
        stack.down(home)
        with stack.start_lock(home):
            aside = Path(tempfile.mkdtemp(dir=home.path, prefix=time.strftime(f"{_ASIDE}%Y%m%d-")))
            _move(_content(home, source, kept), aside)
            try:
                _move([path for path in Path(scratch, "home").glob("*") if path.name not in kept], home.path)
                home.note_location(home.last_location() or manifest["home"])
                if database is not None:
                    save_key(home, _DATABASE, database or None)
                _load(home, Path(scratch, "database.dump"))
            except BaseException:
                shutil.rmtree(Postgres(home).folder, ignore_errors=True)
                discarded = Path(tempfile.mkdtemp(dir=scratch))
                _move(_content(home, source, kept), discarded)
                _move(list(aside.iterdir()), home.path)
                raise
            finally:
                with suppress(OSError):
                    aside.rmdir()  # only if it is empty
            for sandbox in Path(scratch, "home", _SANDBOXES).glob("*"):
                if not (home.path / _SANDBOXES / sandbox.name).exists():
                    _move([sandbox], home.folder(_SANDBOXES))
            (home.run / "keys.json").unlink(missing_ok=True)
    if aside.exists():
        return manifest, aside
    return manifest, None


def _content(home: Home, backup: Path, kept: Sequence[str] = ()) -> list[Path]:
    """What a restore replaces. The backup itself may lie in the home, and stays there."""
    return [
        path
        for path in home.folder(".").iterdir()
        if path.name not in (*_SCRATCH, *kept) and not path.name.startswith(_ASIDE) and path != backup.resolve()
    ]


def _move(paths: list[Path], folder: Path) -> None:
    for path in paths:
        path.rename(folder / path.name)


def _unpack(source: Path, folder: Path) -> Manifest:
    # tarfile's own filters came with Python 3.11.4, which Debian 12 lacks.
    def inside(name: str) -> bool:
        """A workspace's symbolic links may lead anywhere, as a virtual environment's do. None is written through."""
        if name.startswith("/"):
            return False
        return os.path.realpath(folder / name) == os.path.join(os.path.realpath(folder), name)

    def checked(member: tarfile.TarInfo) -> tarfile.TarInfo:
        links_outside = member.islnk() and not inside(member.linkname)
        if not _is_expected(member) or not inside(member.name) or links_outside:
            raise tarfile.TarError(f"it holds {member.name!r}")
        if member.size > shutil.disk_usage(folder).free:
            raise PerdureError(f"The disk has no room for {member.name}. Free some space.")
        member.uid = os.getuid()
        member.gid = os.getgid()
        member.uname = ""
        member.gname = ""
        member.mode &= 0o755
        return member

    try:
        with gzip.open(source) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            tar.extraction_filter = lambda member, _: member  # later versions would refuse those links
            tar.extractall(folder, map(checked, tar))
            while stream.read(1 << 20):  # the checksum is at the very end
                pass
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{source} is damaged, or is not a Perdure backup: {error}. Nothing was changed.") from error
    manifest = read_json(folder / "manifest.json")
    if not {"format", "home", "created_at"} <= set(manifest) or not (folder / "database.dump").exists():
        raise UsageError(f"{source} is not a Perdure backup. Nothing was changed.")
    if manifest["format"] != FORMAT:
        raise UsageError(f"Perdure {manifest.get('version')} made this backup. Upgrade Perdure to restore it.")
    return cast(Manifest, manifest)


def _is_expected(member: tarfile.TarInfo) -> bool:
    """Whether `save` could have written an entry of this name and kind."""
    top, _, name = member.name.partition("/")
    if name in _LEFT_OUT - {*_KEPT_APART} or member.isdev():  # 0.1.0 saves those folders like any other
        return False
    if top in ("manifest.json", "database.dump"):
        return member.isfile()
    return top == "home" and bool(name)


def _load(home: Home, dump: Path) -> None:
    """Load a dump into the home's database. An external one must be empty: this adds tables, and drops none."""
    script = dump.with_suffix(".sql")
    _run(home, "pg_restore", "--no-owner", "--no-privileges", f"--file={script}", str(dump))
    dump.unlink()
    with script.open("r+b") as file:  # a server older than 17 refuses this line, which sets the default
        head = file.read(4096).replace(_TOO_NEW, b" " * len(_TOO_NEW), 1)
        file.seek(0)
        file.write(head)
        file.seek(0, os.SEEK_END)
        file.write(_RENAME.format(mark=GENERATION_MARK, generation=token()).encode())
    with ExitStack() as running:
        if not Secrets(home).get(_DATABASE):
            running.enter_context(Postgres(home).alone())
        _client(home, "psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=on", f"--file={script}")


def _client(home: Home, program: str, *arguments: str) -> None:
    url = stack.database_url(home)
    environment = dict(os.environ)
    if password := urlsplit(url).password:  # other users can read a process's arguments
        url = url.replace(f":{password}@", "@", 1)
        environment["PGPASSWORD"] = unquote(password)
    _run(home, program, f"--dbname={url}", "--no-password", *arguments, environment=environment)


def _run(home: Home, program: str, *arguments: str, environment: dict[str, str] | None = None) -> None:
    command = [str(Postgres(home).program(program)), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    if done.returncode:
        message = f"{program} failed: {redact(done.stderr.strip()[:600])}"
        if "already exists" in done.stderr:
            message += " Restore into an empty database."
        raise PerdureError(message)

"""Reading skills from a folder, an archive or a git repository, with safe paths and bounded sizes."""

import os
import re
import shutil
import stat
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any

from perdure.core.errors import LimitError, NotFoundError, UsageError
from perdure.core.secrets import redact
from perdure.core.skills import format
from perdure.core.skills.format import MAIN_FILE, Skill
from perdure.core.text import read_text

MAX_SOURCE_BYTES = 500_000_000
MAX_SOURCE_ENTRIES = 100_000
_CLONE_SECONDS = 300
_LONGEST_TAR_HEADER = 1_000_000
_IGNORED = {".git", "node_modules", "__pycache__", "__MACOSX", ".DS_Store", ".venv", ".archive"}
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError, EOFError, OSError, RuntimeError, ValueError)
_GIT = re.compile(r"(?:https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")


@dataclass(frozen=True)
class Found:
    path: str
    skill: Skill | None = None
    problem: str = ""


def is_git(source: str) -> bool:
    return bool(_GIT.match(source))


def read(source: str) -> list[Found]:
    """Every skill at a source, the shallowest first. One that cannot be read comes with the reason."""
    found = []
    size = 0
    with _opened(source) as (root, label):
        for main in main_files(root):
            one = read_one(main)
            found.append(replace(one, path=f"{label}{main.parent.relative_to(root)}"))
            if (size := size + (sum(map(len, one.skill.files.values())) if one.skill else 0)) > MAX_SOURCE_BYTES:
                raise LimitError(f"{source} holds more than {MAX_SOURCE_BYTES:,} bytes of skills. Install a part.")
    return [replace(one, path=one.path.removesuffix("/.").removesuffix("#.")) for one in found]


def main_files(root: Path) -> list[Path]:
    mains = []
    seen = set()
    # People link skills into their collections, so links to folders are followed, each target once.
    for count, (folder, folders, names) in enumerate(os.walk(root, followlinks=True)):
        if count > MAX_SOURCE_ENTRIES:
            raise LimitError(f"{root} has more than {MAX_SOURCE_ENTRIES:,} folders. Name one nearer to the skills.")
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        own = sorted(name for name in names if name.lower() == MAIN_FILE.lower())[:1]
        mains += [Path(folder, name) for name in own]
        folders[:] = sorted(n for n in folders if n not in _IGNORED and not (own and Path(folder, n).is_symlink()))
    return sorted(mains, key=lambda path: (len(path.parts), path))


def files_beside(main: Path) -> list[Path]:
    """A skill's other files. Links stay behind, and so do the skills nested in it."""
    paths = []
    for folder, folders, names in os.walk(main.parent):
        if Path(folder) != main.parent and MAIN_FILE in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name not in _IGNORED]
        every = (Path(folder, name) for name in names if name not in _IGNORED and name != ".env")
        paths += [path for path in every if path != main and stat.S_ISREG(path.lstat().st_mode)]
        if len(paths) > format.MAX_FILES:
            raise LimitError(f"A skill may have {format.MAX_FILES:,} files.")
    return sorted(paths)


def read_one(main: Path) -> Found:
    try:
        if not stat.S_ISREG(main.lstat().st_mode):
            raise UsageError(f"{MAIN_FILE} is a link or a device, not a file.")
        skill = format.parse(read_text(main, format.MAX_MAIN_BYTES), main.parent.name)
        paths = files_beside(main)
        if sum(path.stat().st_size for path in paths) > format.MAX_SKILL_BYTES:
            raise LimitError(f"A skill may have {format.MAX_SKILL_BYTES:,} bytes.")
        files = {path.relative_to(main.parent).as_posix(): path.read_bytes() for path in paths}
        return Found(str(main.parent), format.checked(replace(skill, files=files)))
    except (UsageError, OSError) as error:
        return Found(str(main.parent), problem=str(error))


@contextmanager
def _opened(source: str) -> Iterator[tuple[Path, str]]:
    """The source as a folder, and what to put before the paths in it."""
    path = Path(source)
    if not is_git(source) and (path.is_dir() or (path.name.lower() == MAIN_FILE.lower() and path.is_file())):
        root = path if path.is_dir() else path.parent
        yield root, f"{root}/"
        return
    with tempfile.TemporaryDirectory(prefix="perdure-skills-") as scratch:
        root = Path(scratch, format.slug(path.name.split(".")[0]) or "skill")
        if is_git(source):
            _clone(source, root)
        elif path.is_file():
            _unpack(path, root)
        else:
            raise NotFoundError(f"{source} is no folder, archive, git address or HUB/SKILL.")
        yield root, f"{redact(source)}#"


def _clone(url: str, root: Path) -> None:
    if not shutil.which("git"):
        raise UsageError("Installing from a repository needs git, which is not installed.")
    address, _, branch = url.partition("#")
    command = ["git", "-c", "core.symlinks=false", "clone", "-q", "--depth=1"]
    if branch:
        command += ["--branch", branch]
    try:
        done = subprocess.run(
            [*command, "--", address, str(root)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_CLONE_SECONDS,
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"},
        )
    except subprocess.TimeoutExpired:
        raise LimitError(
            f"Cloning took more than {_CLONE_SECONDS} s. Clone it yourself, and name the folder."
        ) from None
    if done.returncode:
        raise UsageError(redact(f"Cannot clone {address}: {done.stderr.decode(errors='replace').strip()[-300:]}"))


def _unpack(archive: Path, root: Path) -> None:
    room = MAX_SOURCE_BYTES
    try:
        for count, (name, size, content) in enumerate(_members(archive)):
            if (room := room - size) < 0 or count > MAX_SOURCE_ENTRIES:
                raise LimitError(f"An archive may hold {MAX_SOURCE_ENTRIES:,} files and {MAX_SOURCE_BYTES:,} bytes.")
            if content and ".git" not in name.split("/"):
                target = root / format.checked_path(name.replace("\\", "/").removeprefix("./"))
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except _DAMAGED as error:
        raise UsageError(f"{archive} is not a whole, unencrypted zip or tar archive.") from error


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile reads a long name or an extended header into memory, whatever its size."""
        if self.type in b"LKxgX" and self.size > _LONGEST_TAR_HEADER:
            raise tarfile.ReadError
        return super()._proc_member(archive)  # type: ignore[misc]


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Only regular files come with content, so no link is ever made."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                regular = not entry.filename.endswith("/") and not stat.S_ISLNK(entry.external_attr >> 16)
                yield entry.filename, entry.file_size, zipped.open(entry) if regular else None
    else:
        with tarfile.open(archive, tarinfo=_Member) as tarred:
            for member in tarred:
                yield member.name, member.size, tarred.extractfile(member) if member.isfile() else None

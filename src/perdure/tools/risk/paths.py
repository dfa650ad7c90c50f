"""Paths: which may hold secrets, which lie outside the workspace, and which the user's patterns cover."""

import posixpath
import re
from fnmatch import fnmatchcase

# Stands in a word for a part that is known only when the command runs.
UNKNOWN = "\0"
DOWNLOADED = f"{UNKNOWN}downloaded"
LONGEST_PATH = 4096

# Searches hand these two to awk, so they keep to POSIX: no lookahead, no \w and no counted repetition.
SECRET_PATH = (
    r"(^|/)(\.env(\.[^/]+)?|\.netrc|\.pgpass|\.pypirc|\.git-credentials|g?shadow-?|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.ssh.*|\.aws/credentials|\.gnupg(/.*)?|\.kube/config|\.docker/config\.json|run/(keys|model)\.json"
    rf"|proc/[^/]+/environ|browser/{'[0-9a-f]' * 16}(/.*)?)$"
)
PUBLIC_PATH = r"(^|/)(\.env\.(example|sample|template)[^/]*|\.ssh.*\.pub)$"
_SCRATCH = re.compile(r"/(dev/(null|stdout|stderr|tty|fd/\d+)|(private/|var/)?tmp(/.*)?|var/folders/.*)", re.S)


def is_secret_path(path: str) -> bool:
    end = path[-400:]
    return bool(re.search(SECRET_PATH, end)) and not re.search(PUBLIC_PATH, end)


def allowlisted(subject: str, patterns: list[str]) -> bool:
    """Whether one of the user's patterns permits a command or a path.

    A wildcard never covers a second command or a way up the tree: `rm -r build/*` allows neither.
    """
    if subject.strip() in patterns:
        return True
    if re.search(r"[;&|<>`\n]|\$\(|(^|[/\s])\.\.($|[/\s])", subject):
        return False
    return any(fnmatchcase(subject.strip(), pattern) for pattern in patterns)


def absolute(path: str, directory: str) -> str:
    if path.startswith(UNKNOWN) or (directory.startswith(UNKNOWN) and not path.startswith("/")):
        return UNKNOWN
    return posixpath.normpath(posixpath.join(directory, path))[:LONGEST_PATH].replace(UNKNOWN, "*")


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def is_outside(path: str, workspace: str) -> bool:
    """Whether an absolute path is neither in the workspace nor scratch space."""
    return not is_within(path, workspace) and not _SCRATCH.fullmatch(path)

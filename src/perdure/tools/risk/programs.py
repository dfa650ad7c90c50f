"""What well-known programs do with their arguments."""

import posixpath
import re
from dataclasses import dataclass
from itertools import pairwise, takewhile

from perdure.tools.risk.effects import Reach
from perdure.tools.risk.paths import DOWNLOADED, UNKNOWN

SHELLS = {"sh", "bash", "dash", "zsh", "ash", "ksh"}
PRIVILEGED = {
    *("sudo", "su", "doas", "pkexec", "mount", "umount", "useradd", "userdel", "usermod", "passwd", "visudo"),
    *("iptables", "nft", "shutdown", "reboot", "poweroff", "halt", "insmod", "rmmod", "chroot"),
}
SHOWS_NO_CONTENT = {"ls", "echo", "printf", "test", "[", "stat", "touch", "chmod", "ssh", "ssh-keygen", "sleep", "true"}
REMOVERS = {"rm", "rmdir", "mv", "unlink", "shred"}

_CONTAINERS = r"\b(prune|volume (rm|remove))\b|--privileged|\b(down|rm)\b.* (-\w*v|--volumes)\b"
_DROPS = r"(?i)\b(drop (table|database|schema)|truncate)\b"
_RECURSIVE = r"(^| )(-[a-zA-Z]*R|--recursive)"
# A program, the arguments with which it does harm, and what that reaches.
_DESTRUCTIVE: dict[str, tuple[str, Reach]] = {
    "rm": (r"(^| )(-[a-zA-Z]*[rR]|--recursive)", "files"),
    "find": (r"(^| )-delete\b| -(exec|execdir|ok) (\S*/)?(rm|shred|unlink)\b", "files"),
    "shred": ("", "files"),
    "chmod": (_RECURSIVE, "files"),
    "chown": (_RECURSIVE, "machine"),
    "rsync": (r"--delete|--remove-source-files", "data"),
    "sqlite3": (_DROPS, "data"),
    "kill": (r" -1$", "machine"),
    "crontab": (r"(^| )-r\b", "machine"),
    "systemctl": (r"\b(stop|restart|disable|mask|poweroff|reboot)\b", "machine"),
    **dict.fromkeys(("wipefs", "fdisk", "parted", "mkfs", "mkswap", "killall", "pkill"), ("", "machine")),
    **dict.fromkeys(("docker", "docker-compose", "podman", "podman-compose"), (_CONTAINERS, "machine")),
    **dict.fromkeys(("psql", "mysql"), (_DROPS, "remote")),
    **dict.fromkeys(("terraform", "tofu", "pulumi"), (r"\bdestroy\b", "remote")),
    **dict.fromkeys(("kubectl", "gh", "gcloud", "az"), (r"(^| )delete( |$)", "remote")),
    "aws": (r"\bs3 (rm|rb)\b| (delete|terminate)-|--delete\b", "remote"),
    "helm": (r"\b(uninstall|delete)\b", "remote"),
    "redis-cli": (r"(?i)\bflush(all|db)\b", "remote"),
    "dropdb": ("", "remote"),
}
_DESTRUCTIVE_GIT: list[tuple[str, Reach]] = [
    (r"push\b.* (-\w*[fd]\b|--force|--delete|--mirror|--prune|[+:]\S)", "remote"),
    (r"clean\b.* -\w*[xX]|branch\b.* (-\w*D\b|--force\b|-\w*f\b)|stash (drop|clear)|reflog (expire|delete)", "data"),
    (r"filter-(branch|repo)|update-ref -d|worktree remove.* (-f|--force)", "data"),
    (r"reset\b.* --hard|clean\b.* (-\w*f|--force)|rm\b.* (-\w*f|--force)", "files"),
    (r"(checkout|switch)\b.* (-f\b|--force( |$)|--discard-changes|-- |--ours|--theirs|\S*[*\0])", "files"),
    (r"restore\b(?!.* (--staged|-S)\b)|restore\b.* (--worktree|-\w*W)", "files"),
]
_GIT_OPTIONS_WITH_VALUES = {"-C", "-c", "--git-dir", "--work-tree", "--namespace"}
_CHANGES_EVERY_OPERAND = {*REMOVERS, "tee", "touch", "mkdir", "truncate", "chmod", "chown"}
_CHANGES_LAST_OPERAND = {"cp", "ln", "install", "rsync", "scp"}
_TARGET_OPTIONS = {
    **dict.fromkeys(("cp", "mv", "ln", "install"), ("-t", "--target-directory")),
    "curl": ("-o", "--output"),
    "wget": ("-O", "--output-document"),
    "sort": ("-o", "--output"),
    "unzip": ("-d",),
}
_ONLY_READS = {
    *("echo", "printf", "ls", "cat", "head", "tail", "wc", "grep", "rg", "pwd", "true", "false", ":", "sleep", "date"),
    *("which", "type", "test", "[", "stat", "du", "df", "uname", "whoami", "id", "ps", "diff", "file", "printenv"),
    *("cut", "tr", "seq", "sort", "nl", "basename", "dirname", "realpath", "hostname", "nproc", "exit", "wait"),
}
_FILTERS = {"sort", "uniq", "head", "tail", "grep", "cat", "tr", "tee", "tac"}
_PRINTS_A_NAME = {"date", "whoami", "hostname", "uname", "seq", "basename", "id", "nproc", "uuidgen", "wc"}


@dataclass(frozen=True)
class Wrapper:
    """A program that runs the rest of its arguments."""

    valued: str = ""  # its short options that take a value
    operands: int = 0  # of its own, before the command
    verb: str = ""


WRAPPERS = {
    **dict.fromkeys(("nohup", "exec", "command", "builtin", "setsid", "busybox", "uvx", "npx"), Wrapper()),
    **dict.fromkeys(("uv", "poetry", "pipx", "pdm", "pixi"), Wrapper(verb="run")),
    "env": Wrapper("uCS"),
    "time": Wrapper("fo"),
    "nice": Wrapper("n"),
    "ionice": Wrapper("cn"),
    "stdbuf": Wrapper("ioe"),
    "watch": Wrapper("n"),
    "timeout": Wrapper("ks", operands=1),
    "flock": Wrapper("wE", operands=1),
    "xargs": Wrapper("InPLdaEs"),
    "parallel": Wrapper("jIn"),
    "ssh": Wrapper("BbcDEeFIiJLlmOopQRSWw", operands=1),
}


def wrapped_by(program: str, arguments: list[str]) -> list[str] | None:
    """The command that a program only passes on, or None if it is no such program."""
    wrapper = WRAPPERS.get(program)
    if not wrapper or (wrapper.verb and arguments[:1] != [wrapper.verb]):
        return None
    if program == "command" and {"-v", "-V"} & {*arguments[:1]}:
        return []
    position = int(bool(wrapper.verb))
    operands = wrapper.operands
    while position < len(arguments):
        word = arguments[position]
        if word.startswith("-"):
            position += int(len(word) == 2 and word[1] in wrapper.valued)
        elif operands:
            operands -= 1
        elif not re.match(r"\w+=", word):
            break
        position += 1
    return arguments[position:]


def operands_of(arguments: list[str]) -> list[str]:
    return [word for word in arguments if not word.startswith("-")]


def harm_of(program: str, arguments: list[str]) -> Reach | None:
    """What a destructive use reaches."""
    line = " ".join(arguments)[:10_000]
    if program == "git":
        return next((reach for pattern, reach in _DESTRUCTIVE_GIT if re.match(pattern, line)), None)
    if known := _DESTRUCTIVE.get(program.partition(".")[0]):
        pattern, reach = known
        return reach if re.search(pattern, line) else None
    return None


def git_parts(arguments: list[str]) -> tuple[str, list[str]]:
    """The folder that git is told to work in, and its arguments from the subcommand on."""
    folder = "."
    position = 0
    while position < len(arguments) - 1 and arguments[position].startswith("-"):
        if arguments[position] == "-C":
            folder = posixpath.join(folder, arguments[position + 1])
        position += 2 if arguments[position] in _GIT_OPTIONS_WITH_VALUES else 1
    return folder, arguments[position:]


def changed_by(program: str, arguments: list[str]) -> list[str]:
    operands = operands_of(arguments)
    targets = _values_of(_TARGET_OPTIONS.get(program, ()), arguments)
    if program == "dd":
        return [word[3:] for word in operands if word.startswith("of=")]
    if program == "find" and harm_of(program, arguments):
        return [posixpath.join(root, "*") for root in _roots_of(arguments)]
    if program in ("sed", "perl") and any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in arguments):
        scripts = _values_of(("-e", "-f", "-pe", "--expression"), arguments) or operands[:1]
        return [word for word in operands if word and word not in scripts]
    if program == "tar" and re.match(r"-?[a-z]*x|--extract", "".join(arguments[:1])):
        return _values_of(("-C", "--directory"), arguments) or ["."]
    if program in ("chmod", "chown"):
        return operands[1:] or operands
    if program in _CHANGES_EVERY_OPERAND:
        return [*operands, *targets]
    if program in _CHANGES_LAST_OPERAND and not targets:
        return [word for word in operands[-1:] if not re.match(r"[^/]+:", word)]  # HOST:PATH is elsewhere
    return [word for word in targets if word != "-"]


def only_reads(program: str, arguments: list[str]) -> bool:
    if program == "git":
        return "".join(arguments[:1]) in ("status", "log", "diff", "show", "blame", "ls-files", "rev-parse", "grep")
    if program == "find":
        return not any(re.match(r"-(delete|exec|ok|fprint|fls)", word) for word in arguments)
    return program in _ONLY_READS


def printed_by(program: str, arguments: list[str], given: list[str], directories: list[str]) -> list[str]:
    """The paths that a program may print, with * for any name."""
    operands = operands_of(arguments)
    if program in ("curl", "wget"):
        return [DOWNLOADED]
    if program in ("echo", "realpath", "readlink"):
        return operands
    if program == "printf":
        return operands[1:] or operands
    if program == "pwd":
        return directories
    if program == "mktemp":
        return ["/tmp/tmp.XXXXXXXXXX"]
    if program == "dirname":
        return [posixpath.dirname(word) or "." for word in operands]
    if program == "find":
        return [posixpath.join(root, "*") for root in _roots_of(arguments)]
    if program == "ls":
        return operands or ["*"]
    if program == "git" and (arguments[:1] == ["ls-files"] or {"--name-only", "-l"} & {*arguments}):
        return ["*"]
    if program in ("grep", "rg") and any(re.fullmatch(r"-\w*[lL]\w*|--files.*", word) for word in arguments):
        return [posixpath.join(root, "*") for root in operands[1:] or ["."]]
    if program in _PRINTS_A_NAME:
        return ["*"]
    if program in _FILTERS and given:
        return given
    return [UNKNOWN]


def _roots_of(arguments: list[str]) -> list[str]:
    """Where `find` starts."""
    after_options = [word for word in arguments if word not in ("-H", "-L", "-P")]
    return list(takewhile(lambda word: not word.startswith(("-", "(", "!")), after_options)) or ["."]


def _values_of(options: tuple[str, ...], arguments: list[str]) -> list[str]:
    values = [value for option, value in pairwise(arguments) if option in options]
    return values + [word.partition("=")[2] for word in arguments if "=" in word and word.partition("=")[0] in options]

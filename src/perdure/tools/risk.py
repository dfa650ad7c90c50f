"""Tells which commands and paths need approval. It guards against mistakes; it cannot stop a determined evasion."""

import ast
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import dropwhile

_SECRET_PATH = re.compile(
    r"(^|/)(\.env(\.(?!example|sample|template)[\w.-]+)?|\.netrc|\.pgpass|\.pypirc|\.git-credentials|g?shadow-?"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.ssh/?(?!.*\.pub$|config$|known_hosts).*|\.aws/credentials|\.gnupg(/.*)?"
    r"|\.kube/config|\.docker/config\.json|run/(keys|model)\.json|proc/[^/]+/environ)$"
)
_PRIVILEGED = {"sudo", "su", "doas", "pkexec", "mount", "umount", "useradd", "userdel", "usermod", "passwd", "visudo",
               "iptables", "nft", "shutdown", "reboot", "poweroff", "halt", "insmod", "rmmod", "chroot"}  # fmt: skip
_DESTRUCTIVE = {"shred", "wipefs", "fdisk", "parted", "mkfs", "mkswap", "killall", "pkill", "dropdb"}
_DESTRUCTIVE_USE = {
    "rm": r"(^| )(-[a-zA-Z]*[rR]|--recursive)",
    "chmod": r"(^| )(-[a-zA-Z]*R|--recursive)",
    "chown": r"(^| )(-[a-zA-Z]*R|--recursive)",
    "find": r" -delete\b| -exec(dir)? (\S*/)?(rm|shred)\b",
    "git": r"\breset .*--hard|\bclean .*(-[a-z]*f|--force)|\bpush\b.* (-f\b|--force|--delete|--mirror|\+\S)"
    r"|\bbranch .*-D\b|\bcheckout (-- )?\.$|\brestore \.$|\bstash (drop|clear)",
    "kill": r" -1$",
    "rsync": r"--delete",
    "crontab": r"(^| )-r\b",
    "systemctl": r"\b(stop|restart|disable|mask|poweroff|reboot)\b",
    "docker": r"\b(prune|volume rm)\b|--privileged",
    "kubectl": r"\bdelete\b",
    "terraform": r"\bdestroy\b",
    "perdure": r"^(approve|down|restore|config set|mcp add|tools enable|cron (add|edit))\b",
    **dict.fromkeys(("psql", "mysql", "sqlite3"), r"(?i)\b(drop (table|database|schema)|truncate)\b"),
}
_SHELLS = {"sh", "bash", "dash", "zsh"}
_PREFIXES = {"env", "nohup", "time", "nice", "timeout", "xargs", "exec", "command", "setsid", "stdbuf", "busybox",
             "if", "then", "else", "elif", "do", "while", "until", "!", "{"}  # fmt: skip
_CHANGES_EVERY_OPERAND = {"rm", "rmdir", "mv", "tee", "touch", "mkdir", "truncate", "unlink", "chmod", "chown"}
_CHANGES_LAST_OPERAND = {"cp", "ln", "install"}
_SHOWS_NO_CONTENT = {"ls", "echo", "printf", "test", "[", "stat", "touch", "chmod", "ssh", "ssh-keygen"}
_EDITS_IN_PLACE = r"(sed|perl)( \S+)*? (-[a-zA-Z]*i|--in-place)|git (checkout|restore) "
_SCRATCH = re.compile(r"/(dev/(null|stdout|stderr|tty|fd/\d+)|(private/|var/)?tmp(/.*)?|var/folders/.*)")
_DOWNLOAD_TO_SHELL = re.compile(r"\b(curl|wget)\b[^|;\n]{0,2000}\|\s*(sudo\s+)?(ba|z|da)?sh\b")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?")
_PYTHON_LAUNCHERS = {"system", "popen", "Popen", "run", "check_call", "check_output", "getoutput"}
_OPERATORS = ";&|()<>\n"
_PLAIN_WORD = re.compile(r"""[^\s;&|()<>'"\\]+""")
_DEEPEST = 5
_LONGEST_PATH = 4096


def is_secret_path(path: str) -> bool:
    return bool(_SECRET_PATH.search(path[-400:]))


def allowlisted(subject: str, patterns: list[str]) -> bool:
    """Whether one of the user's patterns permits a command or a path.

    A wildcard never covers a second command or a way up the tree: `rm -r build/*` allows neither.
    """
    if subject.strip() in patterns:
        return True
    if re.search(r"[;&|<>`\n]|\$\(|(^|[/\s])\.\.($|[/\s])", subject):
        return False
    return any(fnmatchcase(subject.strip(), pattern) for pattern in patterns)


def of_command(command: str, workspace: str | None, directory: str = "", depth: int = 0) -> str | None:
    """Why a command needs approval, to follow the word "this", or None.

    `workspace` is None in an isolated sandbox. `directory` is where the command starts, if not in the workspace.
    """
    directory = directory or workspace or "/"
    if depth > _DEEPEST:
        return "nests commands too deeply to be checked"
    command = _without_heredocs(command.replace("\\\n", " "))
    if _DOWNLOAD_TO_SHELL.search(command):
        return "runs a downloaded script"
    for found in _SUBSTITUTION.finditer(command):
        if reason := of_command(found[1] or found[2] or "", workspace, directory, depth + 1):
            return reason
    for words, written in _simple_commands(command):
        program, arguments = _program_of(words)
        if reason := _of_program(program, arguments, workspace, directory, depth):
            return reason
        if program == "cd":
            target = arguments[0] if arguments else "~"
            directory = _absolute(target, directory)[:_LONGEST_PATH]
        for path in (*written, *_changed_by(program, arguments)):
            if workspace and _is_outside(_absolute(path, directory), workspace):
                return f"changes {path}, outside the workspace"
    return None


def of_python(code: str, workspace: str | None) -> str | None:
    """Why Python code needs approval, going by what is written out in it, or None."""
    for call in _calls_in(code):
        name = _name_of(call)
        words = _texts_in(call.args[:1])
        if name == "rmtree":
            return "uses rmtree in a way that cannot be undone"
        if name in ("open", "Path") and (secret := next(filter(is_secret_path, words), None)):
            return f"reads {secret}, which may hold secrets"
        if name in _PYTHON_LAUNCHERS and (reason := of_command(" ".join(words), workspace)):
            return reason
    return None


def written_by_command(command: str) -> list[str]:
    """The files that a command says it changes, as it names them."""
    paths = []
    for words, written in _simple_commands(_without_heredocs(command.replace("\\\n", " "))):
        program, arguments = _program_of(words)
        paths += [path for path in written if not re.fullmatch(r"\d|/dev/.*", path)]
        paths += _changed_by(program, arguments)
        if re.match(_EDITS_IN_PLACE, " ".join([program, *arguments])[:10_000]):
            paths += arguments
    return paths


def written_by_python(code: str) -> list[str]:
    """The same for Python code: open("name", "w") and Path("name").write_text(...)."""
    paths = []
    for call in _calls_in(code):
        texts = _texts_in([*call.args, *call.keywords])
        if _name_of(call) == "open" and any(re.fullmatch(r"[bt]?([wax]|r[bt]?\+)[bt+]*", text) for text in texts[1:]):
            paths += texts[:1]
        elif _name_of(call) in ("write_text", "write_bytes"):
            paths += _texts_in([call.func])
    return paths


def _is_outside(path: str, workspace: str) -> bool:
    """Whether an absolute path is neither in the workspace nor scratch space."""
    in_workspace = f"{path}/".startswith(f"{workspace.rstrip('/')}/")
    return not in_workspace and not _SCRATCH.fullmatch(path)


def _calls_in(code: str) -> list[ast.Call]:
    try:
        return [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # the interpreter says what is wrong


def _name_of(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _texts_in(nodes: Sequence[ast.AST]) -> list[str]:
    parts = (part for node in nodes for part in ast.walk(node))
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def _program_of(words: list[str]) -> tuple[str, list[str]]:
    """A simple command's program and its arguments."""
    words = list(dropwhile(_comes_before_the_program, words))
    if not words:
        return "", []
    return posixpath.basename(words[0]), words[1:]


def _comes_before_the_program(word: str) -> bool:
    return posixpath.basename(word) in _PREFIXES or bool(re.match(r"\w+=|-|\d+[smh]?$", word))


def _of_program(program: str, arguments: list[str], workspace: str | None, directory: str, depth: int) -> str | None:
    line = " ".join(arguments)[:10_000]
    if program in _PRIVILEGED:
        return f"runs {program}, which is privileged"
    if _is_destructive(program, line):
        return f"uses {program} in a way that cannot be undone"
    if program == "eval":
        return of_command(line, workspace, directory, depth + 1)
    if program in _SHELLS and re.search(r"(^| )-\w*c ", line):
        script = next((word for word in arguments if not word.startswith("-")), "")
        return of_command(script, workspace, directory, depth + 1)
    if program not in _SHOWS_NO_CONTENT and (secret := _secret_among(arguments, workspace, directory)):
        return f"reads {secret}, which may hold secrets"
    return None


def _is_destructive(program: str, line: str) -> bool:
    if program.partition(".")[0] in _DESTRUCTIVE:
        return True
    return program in _DESTRUCTIVE_USE and bool(re.search(_DESTRUCTIVE_USE[program], line))


def _secret_among(arguments: list[str], workspace: str | None, directory: str) -> str | None:
    # Seen from a folder such as ~/.aws, a plain name is a secret's too.
    elsewhere = directory != workspace and not is_secret_path(workspace or "")
    for word in dict.fromkeys(arguments):
        if is_secret_path(word):
            return word
        if elsewhere and not word.startswith("-") and is_secret_path(_absolute(word, directory)):
            return word
    return None


def _changed_by(program: str, arguments: list[str]) -> list[str]:
    operands = [word for word in arguments if not word.startswith("-")]
    if program == "dd":
        return [word[3:] for word in operands if word.startswith("of=")]
    if program in _CHANGES_LAST_OPERAND or (program == "sed" and any(word.startswith("-i") for word in arguments)):
        return operands[-1:]
    if program in _CHANGES_EVERY_OPERAND:
        return operands
    return []


def _absolute(path: str, directory: str) -> str:
    path = re.sub(r"^(~|\$\{?HOME\}?)(?=/|$)", "/~", path)
    return posixpath.normpath(posixpath.join(directory, path))


def _without_heredocs(command: str) -> str:
    """Leave out the here-documents, which are data unless a shell reads them."""
    kept = []
    closing = None
    for line in command.split("\n"):
        if closing:
            if line.strip() == closing:
                closing = None
            continue
        kept.append(line)
        opened = _HEREDOC.search(line)
        if opened and "<<<" not in line and not _SHELLS & set(line.split()):
            closing = opened[1]
    return "\n".join(kept)


def _tokens(command: str) -> list[str]:
    uncommented = re.sub(r"(?m)^[ \t\r]*#.*", "", command)
    # shlex takes quadratic time over a word, and one that is longer than any path is only data.
    shortened = _PLAIN_WORD.sub(lambda word: word[0][:_LONGEST_PATH], uncommented)
    lexer = shlex.shlex(shortened, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:  # an open quote, which may only be an apostrophe in a comment
        return re.findall(r"[;&|()<>\n]+|[^\s;&|()<>'\"]+", command)


def _simple_commands(command: str) -> Iterator[tuple[list[str], list[str]]]:
    """Each command's words, and the files that it redirects into."""
    words: list[str] = []
    written: list[str] = []
    redirecting = False
    for token in [*_tokens(command), ";"]:
        is_word = not token or bool(token.strip(_OPERATORS))
        if is_word and redirecting:
            written.append(token)
            redirecting = False
        elif is_word:
            words.append(token)
        elif token.endswith((">", ">|", ">&")):
            redirecting = True
        elif not token.endswith("<"):
            yield words, written
            words = []
            written = []
            redirecting = False

"""Files in a sandbox, with nothing there but `sh` and the usual small programs."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from perdure.backends.runner import Runner
from perdure.backends.sandbox import Completed, SandboxError

MAX_FILE_BYTES = 20_000_000
MAX_ARGUMENT_BYTES = 130_000  # Linux starts no program with one of 128 KB

# Exit codes of the scripts below.
_NO_FILE = 44
_NO_WORKSPACE = 45

# Enters the shell's directory, as a command would. $here is where relative paths start, even if that folder is gone.
_ENTER = """
workspace=$2 here=$2 entered=
if { IFS= read -r cwd <"$1/cwd" && cd "$cwd" || cd "$workspace"; } 2>/dev/null; then here=$PWD entered=1; fi
shift 2
"""
_REQUIRE_ENTERED = f'[ -n "$entered" ] || exit {_NO_WORKSPACE}\n'
# Prints the real workspace, then the real path of a file that need not exist.
_RESOLVE = r"""
(! cd -P "$workspace" 2>/dev/null || workspace=$PWD; printf '%s\0' "$workspace")
path=$1 rest= hops=0
case $path in "~") path=$HOME ;; "~/"*) path=$HOME/${path#??} ;; /*) ;; *) path=$here/$path ;; esac
until [ -d "${path:-/}" ]; do
    if [ -L "$path" ]; then
        [ $((hops += 1)) -le 40 ] || { echo "too many links" >&2; exit 1; }
        target=$(readlink "$path")
        case $target in /*) path=$target ;; *) path=${path%/*}/$target ;; esac
    else
        case ${path##*/} in ..) echo "a folder before .. does not exist" >&2; exit 1 ;; "" | .) ;;
            *) rest=/${path##*/}$rest ;; esac
        path=${path%/*}
    fi
done
cd -P "${path:-/}" && if [ -n "$rest" ]; then printf '%s' "${PWD%/}$rest"; else printf '%s' "$PWD"; fi
"""
# Prints the real workspace, then the real path of a folder that exists.
_FOLDER = _RESOLVE + """[ -z "$rest" ] || { echo "there is no such folder" >&2; exit 1; }\n"""
_READ = f"""
[ -e "$1" ] || exit {_NO_FILE}
[ -f "$1" ] || {{ echo "it is a folder or a device, not a file" >&2; exit 1; }}
head -c "$2" <"$1"
"""
# Arguments: path, size, receipt. The copy keeps the file's mode; the rename leaves no half-written file.
_WRITE = """
if [ -n "$3" ] && [ -e "$3" ]; then cat >/dev/null; exit; fi
staged=${1%/*}/.perdure-$$
trap 'rm -f "$staged"' EXIT
mkdir -p "${1%/*}/" || exit
[ ! -d "$1" ] || { echo "it is a folder" >&2; exit 1; }
[ ! -e "$1" ] || cp -p "$1" "$staged" || exit
cat >"$staged" && [ $(wc -c <"$staged") = "$2" ] && mv -f "$staged" "$1" || exit
[ -z "$3" ] || { mkdir -p "${3%/*}" && : >"$3"; }
"""


@dataclass(frozen=True)
class Located:
    path: str
    in_workspace: bool


@dataclass(frozen=True)
class Files:
    """Finds, reads and writes files, as seen from a runner's shell."""

    runner: Runner

    async def sh(self, script: str, *arguments: str, stdin: bytes = b"", timeout: float = 60) -> Completed:
        """Run a short script of Perdure's own in the shell's directory. Outside text goes in `arguments` or `stdin`."""
        done = await self.sh_anywhere(_REQUIRE_ENTERED + script, *arguments, stdin=stdin, timeout=timeout)
        if done.code == _NO_WORKSPACE:
            raise SandboxError(
                f"The workspace {self.runner.place.workspace} does not exist: it was moved or removed. "
                "The terminal still works, with absolute paths, and can make it again."
            )
        return done

    async def sh_anywhere(self, script: str, *arguments: str, stdin: bytes = b"", timeout: float = 60) -> Completed:
        """The same for a script that uses only absolute paths, and so needs no workspace."""
        if any(len(argument.encode(errors="replace")) > MAX_ARGUMENT_BYTES for argument in arguments):
            raise SandboxError(f"A path, a pattern or another such text may have {MAX_ARGUMENT_BYTES:,} bytes.")
        argv = ["sh", "-c", _ENTER + script, "sh", self.runner.shell_state, self.runner.place.workspace, *arguments]
        return await self.runner.sandbox.run(argv, stdin, timeout)

    async def locate(self, path: str) -> Located:
        """Where a path really leads, through links, `~` and `..`."""
        workspace, real = await self._resolve(_RESOLVE, "find", path)
        return Located(real, PurePosixPath(real).is_relative_to(workspace))

    async def locate_folder(self, path: str) -> str:
        """The same for a folder that must exist. One inside the workspace begins with the workspace's usual name."""
        return self._named_as_usual(*await self._resolve(_FOLDER, "enter", path))

    async def usual_name(self, path: str) -> str:
        """The same for any path."""
        return self._named_as_usual(*await self._resolve(_RESOLVE, "find", path))

    def _named_as_usual(self, real_workspace: str, real: str) -> str:
        path = PurePosixPath(real)
        if path.is_relative_to(real_workspace):
            return str(self.runner.place.workspace / path.relative_to(real_workspace))
        return real

    async def _resolve(self, script: str, verb: str, path: str) -> tuple[str, str]:
        if not path or len(path) > 4096:
            raise SandboxError("A path has 1 to 4,096 characters.")
        found = _checked(await self.sh_anywhere(script, path), verb, path)
        workspace, _, real = found.decode(errors="surrogateescape").partition("\0")
        return workspace, real

    async def read(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        """A located file's content, or None if there is no such file."""
        done = await self.sh_anywhere(_READ, path, str(limit + 1))
        if done.code == _NO_FILE:
            return None
        if len(done.stdout) > limit:
            raise SandboxError(f"{path} is larger than {limit:,} bytes. Use the terminal to work on parts of it.")
        return _checked(done, "read", path)

    async def write(self, path: str, content: bytes, once: str = "") -> None:
        """Replace a located file in one step. A second write with the same `once` does nothing."""
        receipt = ""
        if once:
            receipt = self._receipt(once)
        done = await self.sh_anywhere(_WRITE, path, str(len(content)), receipt, stdin=content)
        _checked(done, "write", path)

    async def has_written(self, once: str) -> bool:
        return await self.read(self._receipt(once)) is not None

    def _receipt(self, once: str) -> str:
        return f"{self.runner.place.state}/writes/{once}"


def _checked(done: Completed, verb: str, path: str) -> bytes:
    if done.code:
        raise SandboxError(f"Cannot {verb} {path}: {done.stderr.decode(errors='replace').strip()[-300:]}")
    return done.stdout

"""The processes and the network that a sandbox's confined commands share, so that one can reach another's server.

An idle process holds the namespaces, and each command joins them. It ends by itself once it is alone and unused.
"""

import fcntl
import json
import os
import shutil
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from perdure.backends.local import host_environment
from perdure.backends.sandbox import SandboxError
from perdure.core.ids import token

# Its argument is a folder, in which each use leaves a file. To retire it removes the folder, which fails if a use has
# just come. A use that comes later finds no folder, and starts another holder.
_HOLDER = """
echo ready; exec >/dev/null 2>&1
lease=$1
while :; do
    sleep 15
    set -- /proc/[0-9]*
    [ $# = 1 ] || continue
    rm "$lease/used" || { rmdir "$lease"; [ -d "$lease" ] || exit; }
done
"""


@dataclass(frozen=True)
class Namespaces:
    folder: Path  # private to the worker
    bubblewrap: str
    network: bool

    def entry(self) -> list[str]:
        """The start of a command line that runs the rest in them."""
        pid = self._holder() or self._start()
        argv = ["nsenter", "--target", str(pid), "--user", "--preserve-credentials", "--mount", "--pid", "--ipc"]
        if not self.network:
            argv.append("--net")
        return argv

    def end(self) -> None:
        """Kill every process in them."""
        if pid := self._holder():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _holder(self) -> int | None:
        """The living holder's pid. It then stays for at least one more round."""
        try:
            pid, lease = os.readlink(self.folder / "holder").split()
            if lease.encode() not in Path(f"/proc/{pid}/cmdline").read_bytes():
                return None
            (self.folder / lease / "used").touch()
        except OSError:
            return None
        return int(pid)

    def _start(self) -> int:
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if pid := self._holder():  # another thread was first
                return pid
            for old in self.folder.glob("lease-*"):
                shutil.rmtree(old, ignore_errors=True)
            lease = self.folder / f"lease-{token(12)}"
            lease.mkdir()
            (lease / "used").touch()
            pid = self._launch(lease)
            (self.folder / "holder").unlink(missing_ok=True)
            (self.folder / "holder").symlink_to(f"{pid} {lease.name}")
        return pid

    def _launch(self, lease: Path) -> int:
        shared = ["--unshare-user", "--unshare-pid", "--unshare-ipc"]
        if not self.network:
            shared.append("--unshare-net")
        holder = ["--as-pid-1", "--info-fd", "3", "--dev-bind", "/", "/", "--proc", "/proc", "sh", "-c", _HOLDER]
        argv = [self.bubblewrap, *shared, *holder, "perdure-confinement", str(lease)]
        # In the background of a shell that ends, it is no child of the worker's.
        detached = ["sh", "-c", '"$@" 3>&1 &', "sh", *argv]
        environment = host_environment()
        with Popen(
            detached, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=environment, cwd="/", start_new_session=True
        ) as launcher:
            assert launcher.stdout and launcher.stderr
            said = b""
            while not said.endswith(b"ready\n") and (line := launcher.stdout.readline()):
                said += line
            if not said.endswith(b"ready\n"):
                complaint = launcher.stderr.read().decode(errors="replace").strip()
                raise SandboxError(f"The confinement did not start, so nothing ran: {complaint}")
        return int(json.loads(said.removesuffix(b"ready\n"))["child-pid"])

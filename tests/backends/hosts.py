"""The real things that backends run on: a BusyBox root, an image of it, and an SSH server."""

import getpass
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from perdure.infra.temporal import free_port
from tests.support.programs import is_listening, missing, program
from tests.support.stack import until


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def busybox_root(root):
    """No bash and no Python."""
    for folder in ("bin", "etc", "tmp", "proc", "sys", "dev", "root", "var/tmp"):
        (root / folder).mkdir(parents=True)
    root.chmod(0o755)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    shutil.copy(program("busybox"), root / "bin")
    for applet in set(run(root / "bin/busybox", "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    return root


def import_image(root, name, *changes):
    if subprocess.run([program("docker"), "info"], capture_output=True).returncode:
        missing("Docker is not running")
    with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as archive:
        run("docker", "import", *(f"--change={change}" for change in changes), "-", name, stdin=archive.stdout)
    return name


class SshServer:
    def __init__(self, folder, address="127.0.0.1"):
        self.address = address
        self.folder, self.port, self.home = folder, free_port(), folder / "home"
        self.key, self.known_hosts = folder / "key", folder / "known_hosts"
        self.home.mkdir()
        for name, kind in (("key", "ed25519"), ("host", "ed25519"), ("host-ecdsa", "ecdsa")):
            run(program("ssh-keygen"), "-q", "-t", kind, "-N", "", "-f", folder / name)
        # Only the key that a client would not ask for first is on record.
        self.known_hosts.write_text(f"[{address}]:{self.port} {(folder / 'host-ecdsa.pub').read_text()}")
        (self.home / ".bashrc").write_text("echo Welcome, from a chatty login script; echo Authorised use only >&2\n")
        (folder / "banner").write_text("A banner before the login\n")
        (folder / "sshd_config").write_text(
            f"ListenAddress {address}:{self.port}\nHostKey {folder}/host\nHostKey {folder}/host-ecdsa\nPidFile none\n"
            f"AuthorizedKeysFile {self.key}.pub\nStrictModes no\nPasswordAuthentication no\nSetEnv HOME={self.home}\n"
            f"UsePAM {'yes' if os.geteuid() == 0 else 'no'}\nKbdInteractiveAuthentication no\nBanner {folder}/banner\n"
        )
        self.settings = {
            "kind": "ssh", "host": address, "port": self.port, "user": getpass.getuser(), "key_file": str(self.key),
            "known_hosts": str(self.known_hosts), "ssh_config": str(folder / "none"),
        }  # fmt: skip
        self.start()

    def start(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self._process = psutil.Popen(
            [program("sshd"), "-D", "-f", self.folder / "sshd_config", "-E", self.folder / "log"]
        )
        until(lambda: is_listening(self.port, self.address))

    def stop(self):
        """Ends the server and every connection to it."""
        for process in [*self._process.children(recursive=True), self._process]:
            with suppress(psutil.Error):
                if process.name().startswith("sshd"):
                    process.kill()
        self._process.wait()

    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

"""Real servers on loopback: Synapse, Dovecot and Home Assistant. Each starts once, when a test first needs it."""

import getpass
import grp
import json
import os
import pwd
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from perdure.infra.programs import cache, locked
from perdure.infra.temporal import free_port
from tests.support.programs import from_conda_forge, is_listening, program
from tests.support.stack import until


def environment(package, python=None):
    """The Python of an environment that holds one server, whose pins would clash with Perdure's."""
    folder = cache() / "test-servers" / package.replace("==", "-")
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock"):
        if not (folder / "ready").exists():
            base = from_conda_forge("python", python) if python else sys.executable
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", base, folder / "venv"], check=True)
            subprocess.run([*uv, "pip", "install", "--python", folder / "venv", package], check=True)
            (folder / "ready").touch()
    return folder / "venv/bin/python"


@contextmanager
def serving(command, port, folder):
    def listening():
        assert process.poll() is None, (folder / "log").read_text()[-3000:]
        return is_listening(port)

    with (folder / "log").open("a") as log:
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=variables)
    try:
        until(listening, 180)
        yield
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def synapse(folder):
    port, plenty = free_port(), {"per_second": 1000, "burst_count": 1000}
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
    config = {
        "server_name": "localhost",
        "listeners": [listener],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "signing_key": f"ed25519 a {'A' * 43}",
        "macaroon_secret_key": "test",
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "rc_joins": {"local": plenty},
        "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), plenty),
    } | dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), plenty)
    (folder / "synapse.yaml").write_text(json.dumps(config))
    python = environment("matrix-synapse==1.163.2")
    with serving([python, "-m", "synapse.app.homeserver", "-c", "synapse.yaml"], port, folder):
        yield port


@contextmanager
def dovecot(_):
    server, port = program("dovecot"), free_port()
    # Dovecot will not read mail as root, and another account cannot enter pytest's folders.
    as_root = os.getuid() == 0
    account = pwd.getpwnam("nobody" if as_root else getpass.getuser())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.chown(folder, account.pw_uid, account.pw_gid)
        folder.chmod(0o755)
        unprivileged = f"""default_internal_user = {account.pw_name}
            default_login_user = {account.pw_name}
            default_internal_group = {grp.getgrgid(account.pw_gid).gr_name}"""
        (folder / "dovecot.conf").write_text(f"""protocols = imap
            listen = 127.0.0.1
            base_dir = {folder}/run
            state_dir = {folder}/state
            log_path = {folder}/log
            ssl = no
            mail_location = maildir:{folder}/mail/%n
            mail_fsync = never
            first_valid_uid = 1
            {"" if as_root else unprivileged}
            passdb {{\n driver = static\n args = password=mail-password\n }}
            userdb {{\n driver = static\n args = uid={account.pw_uid} gid={account.pw_gid} home={folder}/mail/%n\n }}
            service anvil {{\n chroot =\n }}
            service imap-login {{\n chroot =\n inet_listener imap {{\n port = {port}\n }}\n }}
        """)
        with serving([server, "-F", "-c", folder / "dovecot.conf"], port, folder):
            yield port


@contextmanager
def home_assistant(folder):
    port, script = free_port(), Path(__file__).with_name("run_home_assistant.py")
    with serving([environment("homeassistant==2026.2.3", "3.13"), "-P", script, folder, str(port)], port, folder):
        yield port, json.loads((folder / "users.json").read_text())

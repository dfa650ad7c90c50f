"""The user's own Postgres and Temporal, over TLS. Postgres is the oldest version that the docs name."""

import os
import pwd
import select
import shutil
import signal
import socket
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
import trustme

from perdure.core.secrets import save_key
from perdure.infra.temporal import free_port
from tests.backends.hosts import run
from tests.support.model import echo_results, sh
from tests.support.programs import from_conda_forge
from tests.support.stack import Agent, Stack, until

AUTHORITY = trustme.CA()
SERVER, CLIENT = AUTHORITY.issue_cert("127.0.0.1"), AUTHORITY.issue_cert("client.example")


class OwnPostgres:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        programs = Path(from_conda_forge("postgresql", "14")).parent
        AUTHORITY.cert_pem.write_to_path(folder / "ca.pem")
        SERVER.private_key_and_cert_chain_pem.write_to_path(pair := folder / "server.pem")
        pair.chmod(0o600)
        account = {"cwd": "/"}
        if os.geteuid() == 0:
            account["user"] = pwd.getpwnam("nobody").pw_uid
            for path in (folder, pair):
                shutil.chown(path, account["user"])
        logins = ["--username=admin", "--auth-local=trust", "--auth-host=scram-sha-256"]
        run(programs / "initdb", folder / "data", *logins, "--encoding=UTF8", "--locale=C", "--no-sync", **account)
        options = ["--listen_addresses=127.0.0.1", "--ssl=on", f"--ssl_cert_file={pair}", f"--ssl_key_file={pair}"]
        command = [programs / "postgres", "-D", folder / "data", "-k", folder, "-p", str(self.port), "-F", *options]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **account)
        until(lambda: not subprocess.run([programs / "pg_isready", "-qh", folder, "-p", str(self.port)]).returncode)
        self.sql("CREATE USER agent PASSWORD 'open-sesame'")

    def sql(self, statement, name="postgres"):
        with psycopg.connect(host=str(self.folder), port=self.port, user="admin", dbname=name, autocommit=True) as link:
            link.execute(statement)

    def database(self, options="OWNER agent", holding="SELECT 1", trusting="ca.pem"):
        self.sql(f"CREATE DATABASE {(name := f'd{uuid.uuid4().hex}')} {options}")
        self.sql(holding, name)
        tls = f"sslmode=verify-full&sslrootcert={self.folder / trusting}"
        return f"postgresql://agent:open-sesame@127.0.0.1:{self.port}/{name}?{tls}"


@pytest.fixture(scope="module")
def postgres():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to Postgres's account
        server = OwnPostgres(Path(folder))
        yield server
        server.process.send_signal(signal.SIGINT)
        server.process.wait()


@pytest.fixture
def temporal(stack):
    """The address of a door to the shared Temporal, which demands a client's certificate."""
    host, port = stack.up().services["temporal"]["address"].split(":")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    SERVER.configure_cert(context)
    AUTHORITY.configure_trust(context)

    def relay(client, *_):
        with (
            suppress(OSError),
            context.wrap_socket(client, server_side=True) as outer,
            socket.create_connection((host, int(port))) as inner,
        ):
            while True:
                ready = outer if outer.pending() else select.select([outer, inner], [], [])[0][0]
                if not (data := ready.recv(1 << 16)):
                    return
                (inner if ready is outer else outer).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_a_turn_runs_over_tls_and_goes_on_despite_a_slip_in_the_settings(fresh, model, postgres, temporal):
    save_key(fresh.home, "PERDURE_DATABASE_URL", postgres.database())
    AUTHORITY.cert_pem.write_to_path(fresh.home.path / "ca.pem")
    CLIENT.cert_chain_pems[0].write_to_path(fresh.home.path / "client.pem")
    CLIENT.private_key_pem.write_to_path(fresh.home.path / "client.key")
    files = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    fresh.configure(temporal={"address": temporal, **files})
    model.script(sh("touch began; until [ -e go ]; do sleep 0.1; done; echo 北京"), echo_results)
    turn = fresh.submit()
    until((fresh.workspace / "began").exists)
    fresh.home.config.write_text("[temporal")
    fresh.stack.kill("worker")
    (fresh.workspace / "go").touch()
    assert fresh.wait(turn).reply == "北京\n"
    assert fresh.client.get("/v1/search", query="北京")


@pytest.mark.parametrize(
    ("database", "table", "message"),
    [
        ({"options": "ENCODING LATIN1 TEMPLATE template0"}, {}, "encoding is LATIN1"),
        ({"holding": "REVOKE CREATE ON SCHEMA public FROM public"}, {}, "permission denied for schema public"),
        ({"holding": "CREATE TABLE turns ()"}, {}, '"turns" already exists'),
        ({"trusting": "server.pem"}, {}, "certificate verify failed"),
        ({}, {"ca_file": "absent.pem"}, "absent.pem, named in [temporal]"),
        ({}, {"cert_file": "config.toml"}, "both client cert and private key"),
    ],
)
def test_a_service_that_cannot_be_used_is_named_in_one_line(fresh, postgres, temporal, database, table, message):
    save_key(fresh.home, "PERDURE_DATABASE_URL", postgres.database(**database))
    fresh.configure(temporal={"address": temporal, **table})
    (line,) = fresh.cli("up", code=2).stderr.splitlines()
    assert message in line


def test_up_says_what_it_waits_for(fresh, stack, postgres):
    save_key(fresh.home, "PERDURE_DATABASE_URL", postgres.database())
    fresh.configure(temporal={"address": stack.up().services["temporal"]["address"], "namespace": "misspelt"})
    command = [sys.executable, "-m", "perdure", "up"]
    with subprocess.Popen(command, env=fresh.environment(), stderr=subprocess.PIPE, text=True) as up:
        line = up.stderr.readline()
        up.terminate()
    assert line.startswith("Still waiting") and "misspelt is not found" in line


def test_a_backup_goes_into_the_database_that_the_new_home_names(fresh, model, stack, postgres, tmp_path):
    save_key(fresh.home, "PERDURE_DATABASE_URL", postgres.database())
    save_key(fresh.home, "PERDURE_TEMPORAL_ADDRESS", stack.up().services["temporal"]["address"])
    session = fresh.run("remember 北京").session
    copy = Agent(Stack(tmp_path / "copy"), model, fresh.workspace, owner="owner")
    file = tmp_path / "home.tar.gz"
    try:
        fresh.cli("backup", file)
        fresh.stack.down()
        assert "Restore into an empty database" in copy.cli("restore", file, "--force", code=1).stderr

        copy.cli("restore", file, "--force", env={"PERDURE_DATABASE_URL": ""})
        copy.run("in the embedded one", session=session)
        assert copy.stack.services["postgres"]["pid"]
        copy.cli("backup", file, "--force")
        copy.stack.remove()

        save_key(copy.home, "PERDURE_DATABASE_URL", postgres.database())
        copy.cli("restore", file, "--force")
        said = "SELECT content FROM messages WHERE role = 'user' ORDER BY id"
        assert [row["content"] for row in copy.sql(said)] == ["remember 北京", "in the embedded one"]
        assert copy.sql("SHOW server_version_num")[0]["server_version_num"].startswith("14")
        assert len(fresh.sql(said)) == 1
    finally:
        copy.client.close()
        copy.stack.remove()

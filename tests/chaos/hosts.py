"""Several machines on one Postgres and one Temporal. Each is a network namespace with its own home and worker."""

import os
import pwd
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from perdure import SyncClient
from perdure.core.home import Home
from perdure.core.secrets import save_key
from perdure.infra import programs, stack
from perdure.infra.temporal import Temporal, free_port
from tests.backends.hosts import SshServer, run
from tests.support.model import ScriptedModel
from tests.support.programs import program
from tests.support.stack import Agent, Stack, until


def ip(*arguments):
    return run(program("ip"), *arguments)


class Host(Stack):
    """Its control socket is a file, so a test reaches it even while its network is cut."""

    def __init__(self, site, number):
        super().__init__(site.folder / f"home-{number}")
        self.name, self._site, self._worker = site.add_namespace(number + 1), site, None
        save_key(self.home, "PERDURE_DATABASE_URL", site.database_url)
        save_key(self.home, "PERDURE_TEMPORAL_ADDRESS", site.temporal_address)
        site.undo.callback(self.end, signal.SIGKILL)

    def start(self, **environment):
        command = [program("ip"), "netns", "exec", self.name, sys.executable, "-m", "perdure", "worker"]
        with (self.home.logs / "worker.log").open("ab") as log:
            environment = os.environ | environment | {"PERDURE_HOME": str(self.home.path)}
            self._worker = subprocess.Popen([*command, "--host", self.name], env=environment, stderr=log, cwd="/")

    def up(self):
        until(lambda: self._worker.poll() is not None or stack.status(self.home)["running"])
        assert self._worker.poll() is None, stack.log_tail(self.home, "worker", 20)
        return self

    def end(self, number):
        if self._worker:
            self._worker.send_signal(number)
            self._worker.wait()

    def cut_off(self):
        """Its packets vanish, and neither end is told."""
        ip("-n", self._site.switch, "link", "set", self.name, "nomaster")

    def bring_back(self):
        self._site.plug_in(self.name)

    async def temporal(self):
        from temporalio.client import Client

        return await Client.connect(self._site.temporal_address)


class Site:
    """The network, and all that the hosts share: Postgres, Temporal, the model and an SSH server."""

    def __init__(self, folder, undo):
        self.folder, self.undo = folder, undo
        self.switch = f"pd{random.SystemRandom().randrange(10**6)}"
        in_use = ip("-4", "route")
        self.network = random.SystemRandom().choice([n for x in range(256) if f"{(n := f'10.213.{x}')}." not in in_use])
        self.address = f"{self.network}.1"
        # The switch has a namespace of its own, so the test needs no rule in this machine's firewall.
        ip("netns", "add", self.switch)
        undo.callback(ip, "netns", "delete", self.switch)
        ip("-n", self.switch, "link", "add", "switch", "up", "type", "bridge")
        ip("link", "add", self.switch, "up", "type", "veth", "peer", "name", "uplink", "netns", self.switch)
        undo.callback(ip, "link", "delete", self.switch)
        ip("address", "add", f"{self.address}/24", "dev", self.switch)
        self.plug_in("uplink")
        self.temporal_address = self._start_temporal()
        self.database_url = self._start_postgres()
        self.model = ScriptedModel(self.address)
        undo.callback(self.model.close)
        (folder / "ssh").mkdir()
        self.sshd = SshServer(folder / "ssh", self.address)
        undo.callback(self.sshd.stop)

    def host(self, number):
        """A view of a new host, whose worker is not started yet. All have one workspace, so that one file logs all."""
        view = Agent(Host(self, number), self.model, self.folder / "workspace", owner="owner")
        view.client.close()
        view.client = self.undo.enter_context(SyncClient(view.home.path, owner="owner", autostart=False))
        view.configure(backends={"remote": self.sshd.settings | {"workspace": str(view.workspace)}})
        return view

    def add_namespace(self, number):
        """One whose address ends in this number. Returns its name, which is also that of its cable."""
        name = f"{self.switch}-{number}"
        ip("netns", "add", name)
        self.undo.callback(ip, "netns", "delete", name)
        ip("-n", self.switch, "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", name)
        self.plug_in(name)
        ip("-n", name, "address", "add", f"{self.network}.{number}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            ip("-n", name, "link", "set", device, "up")
        return name

    def plug_in(self, cable):
        ip("-n", self.switch, "link", "set", cable, "up", "master", "switch")

    def _keep_running(self, command, stop_with, log, **options):
        with (self.folder / log).open("ab") as file:
            process = subprocess.Popen(command, stdout=file, stderr=file, cwd="/", **options)
        self.undo.callback(process.wait)
        self.undo.callback(process.send_signal, stop_with)

    def _start_temporal(self):
        temporal = Temporal(Home(self.folder / "temporal"), free_port(), free_port())
        # Its parts reach each other on loopback, so it must listen on every address.
        command = [program("ip"), "netns", "exec", self.add_namespace(250), *temporal.command(), "--ip=0.0.0.0"]
        self._keep_running(command, signal.SIGKILL, "temporal.log", env=temporal.environment)
        return f"{self.network}.250:{temporal.port}"

    def _start_postgres(self):
        folder = Path(self.undo.enter_context(tempfile.TemporaryDirectory()))  # pytest's is closed to other accounts
        account = pwd.getpwnam("nobody").pw_uid
        shutil.chown(folder, account)
        bin_folder = programs.prefix("postgres-18") / "bin"
        options = ["--username=perdure", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        run(bin_folder / "initdb", folder / "data", *options, user=account, cwd="/")
        with (folder / "data/pg_hba.conf").open("a") as rules:
            rules.write(f"host all all {self.network}.0/24 trust\n")
        command = [bin_folder / "postgres", "-D", folder / "data", "-k", folder, "-h", self.address]
        self._keep_running([*command, "-p", str(port := free_port())], signal.SIGQUIT, "postgres.log", user=account)
        return f"postgresql://perdure@{self.address}:{port}/postgres"


@contextmanager
def new_site(folder):
    with ExitStack() as undo:
        yield Site(folder, undo)

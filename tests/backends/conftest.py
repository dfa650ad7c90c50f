"""A stack whose worker can reach every backend. With PERDURE_TEST_LIVE=1, a cloud with keys is the real one."""

import asyncio
import os
import shutil
import subprocess
import sys
import uuid
from types import SimpleNamespace

import pytest

from perdure.core.secrets import Secrets
from perdure.sandboxes.starting import sandbox_of
from perdure.store.sandboxes import SandboxRecord
from tests.backends import hosts
from tests.backends.clouds.daytona import Daytona
from tests.backends.clouds.machines import end_processes
from tests.backends.clouds.modal import Modal
from tests.backends.clouds.vercel import Vercel
from tests.support.programs import from_conda_forge
from tests.support.stack import Agent

CLOUDS = {
    "modal": (Modal, "MODAL_TOKEN_ID"),
    "daytona": (Daytona, "DAYTONA_API_KEY"),
    "vercel": (Vercel, "VERCEL_TOKEN"),
}


@pytest.fixture(scope="session")
def clouds(tmp_path_factory):
    live = os.environ.get("PERDURE_TEST_LIVE")
    wanted = {kind: make for kind, (make, key) in CLOUDS.items() if not (live and os.environ.get(key))}
    running = {kind: make(tmp_path_factory.mktemp(kind)) for kind, make in wanted.items()}
    with pytest.MonkeyPatch.context() as patch:
        for cloud in running.values():
            for name, value in cloud.environment.items():
                patch.setenv(name, value)
        yield running
    for cloud in running.values():
        cloud.close()


@pytest.fixture(scope="session")
def far_reaching_stack(clouds, stack):
    """The shared one, started again with the clouds' variables."""
    stack.down()
    return stack.up()


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return hosts.busybox_root(tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="session")
def image(root):
    name = hosts.import_image(root, f"perdure-test-{uuid.uuid4().hex[:8]}")
    yield name
    hosts.run("docker", "rmi", name)


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    server = hosts.SshServer(tmp_path_factory.mktemp("ssh"))
    yield server
    server.stop()
    end_processes(server.home)


@pytest.fixture(scope="session")
def apptainer(root, tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("Apptainer runs only on Linux")
    program = shutil.which("apptainer") or from_conda_forge("apptainer")
    tried = subprocess.run([program, "exec", "--userns", "--containall", root, "true"], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"this machine cannot run Apptainer: {tried.stderr}")
    image = tmp_path_factory.mktemp("apptainer") / "image"
    hosts.run(program, "build", "--sandbox", image, root)
    return {"program": program, "image": str(image), "userns": True}


@pytest.fixture(scope="session")
def loop():
    """One loop for all direct calls to backends, whose clients belong to the loop that made them."""
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield runner


class Traveller(Agent):
    def work_on(self, kind, **more):
        """Make a backend of this kind the default."""
        self.configure(backends={kind: self.settings_for(kind) | more}, agent={"backend": kind})

    def settings_for(self, kind):
        fixture = self.request.getfixturevalue
        if kind == "ssh":
            return fixture("sshd").settings | {"workspace": f"work {self.owner}"}
        if kind == "singularity":
            return {"kind": kind} | fixture("apptainer")
        if kind == "docker":
            return {"kind": kind, "image": fixture("image")}
        return {"kind": kind} | ({"workspace": "~/workspace"} if kind == "modal" else {})

    def sandboxes(self):
        return self.client.get("/v1/sandboxes")

    def behind_its_back(self, session):
        """A session's sandbox, to be used without Perdure's knowing."""
        [row] = self.sql("SELECT * FROM sandboxes WHERE session_id = %s", session)
        runtime = SimpleNamespace(home=self.home, secrets=Secrets(self.home))
        return self.loop.run(sandbox_of(runtime, SandboxRecord(**row)))

    def sh(self, session, script):
        sandbox = self.behind_its_back(session)

        async def run():
            place = await sandbox.start()
            return await sandbox.run(["sh", "-c", f'cd "$1" && {script}', "sh", place.workspace])

        return self.loop.run(run()).stdout.decode()

    def tidy(self, idle="0 days"):
        """As if this much more time had passed."""
        self.sql("UPDATE sandboxes SET used_at = used_at - %s::interval WHERE owner = %s", idle, self.owner)
        self.sql("UPDATE commands SET finished_at = finished_at - %s::interval WHERE owner = %s", idle, self.owner)
        self.stack.reconcile()


@pytest.fixture
def agent(far_reaching_stack, model, tmp_path, request, loop):
    view = Traveller(far_reaching_stack.up(), model, tmp_path / "workspace")
    view.request, view.loop = request, loop
    yield view
    # Nothing may be left that would make a sandbox again.
    view.sql("UPDATE commands SET told = true WHERE owner = %s", view.owner)
    for row in view.sql("SELECT id FROM turns WHERE owner = %s AND finished_at IS NULL", view.owner):
        view.client.stop(row["id"])
    for row in view.sandboxes():
        view.client.request("DELETE", f"/v1/sandboxes/{row['id']}", query={"force": True})
    view.close()

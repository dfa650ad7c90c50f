"""infra/Dockerfile and docker-compose.yml, with no registry.

Perdure's image is built on a Debian from debootstrap. The servers' are a BusyBox root with conda-forge's programs.
"""

import asyncio
import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml

import perdure
from perdure.infra import programs
from perdure.infra.temporal import free_port
from tests.backends import hosts
from tests.gateway.platforms.base import eventually
from tests.gateway.platforms.telegram import Telegram
from tests.support.model import ScriptedModel, echo_results, sh
from tests.support.programs import from_conda_forge, program
from tests.support.stack import until

PROJECT = Path(__file__).resolve().parents[2]
MAIN, OVERRIDE = PROJECT / "docker-compose.yml", PROJECT / "docker-compose.temporal-postgres.yml"
BASE = "perdure-test-debian"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
# What the official image does at its first start.
POSTGRES = """#!/bin/sh -e
if [ ! -e "$PGDATA/PG_VERSION" ]; then
    echo "$POSTGRES_PASSWORD" >/tmp/password
    initdb --username="$POSTGRES_USER" --pwfile=/tmp/password --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync
    echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
    echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
fi
exec "$@"
"""


@pytest.fixture(scope="module")
def compose():
    found = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    return ["docker", "compose"] if found else [from_conda_forge("docker-compose")]


@pytest.mark.parametrize("files", [[MAIN], [MAIN, OVERRIDE]])
def test_there_is_no_default_password_and_every_port_is_on_loopback(compose, files):
    command = [*compose, "--env-file=/dev/null", *(f"--file={file}" for file in files), "config", "--format=json"]
    assert "Put POSTGRES_PASSWORD in .env" in subprocess.run(command, capture_output=True, text=True).stderr
    services = json.loads(hosts.run(*command, env=os.environ | {"POSTGRES_PASSWORD": "secret"}))["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3


@pytest.fixture(scope="module")
def perdure_image(tmp_path_factory):
    """The base takes minutes to make, so it is kept for the next run."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap needs root")
    if not hosts.run(program("docker"), "images", "--quiet", BASE):
        root = tmp_path_factory.mktemp("debian")
        hosts.run(
            program("debootstrap"), "--variant=minbase", "--include=python3-venv,ca-certificates", "bookworm", root
        )
        shutil.rmtree(root / "var/cache/apt/archives")
        # It trusts the authorities that this machine does, which a package mirror may need.
        shutil.copy(CERTIFICATES, root / CERTIFICATES.lstrip("/"))
        hosts.import_image(root, BASE, "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin", f"ENV PIP_CERT={CERTIFICATES}")
    name = f"perdure-test-{uuid.uuid4().hex[:8]}"
    arguments = [f"--build-arg=BASE={BASE}", "--build-arg=EXTRAS=telegram", "--network=host"]
    hosts.run("docker", "build", *arguments, "--file", PROJECT / "infra/Dockerfile", "--tag", name, PROJECT)
    yield name
    hosts.run("docker", "rmi", name)


@pytest.fixture
def deployment(compose, perdure_image, tmp_path):
    name, root = f"perdure-test-{uuid.uuid4().hex[:8]}", hosts.busybox_root(tmp_path / "root")
    postgres, temporal = programs.program("postgres-18", "postgres"), programs.program("temporal-1", "temporal")
    with (root / "etc/passwd").open("a") as accounts:
        accounts.write("perdure:x:1000:1000::/home/perdure:/bin/sh\n")
    for folder in ("var/lib/postgresql", "home/temporal"):
        (root / folder).mkdir(parents=True)
    (root / "var/lib/postgresql").chmod(0o777)
    (root / "bin/first-start").write_text(POSTGRES)
    (root / "bin/first-start").chmod(0o755)
    path = f"ENV PATH=/bin:{postgres.parent}:{temporal.parent}"
    recipes = {
        "POSTGRES": ['ENTRYPOINT ["first-start"]', "USER 1000", "ENV PGDATA=/var/lib/postgresql/data"],
        "TEMPORAL": ['ENTRYPOINT ["temporal"]', "ENV HOME=/home/temporal"],
    }
    images = {
        f"{key}_IMAGE": hosts.import_image(root, f"{name}-{key.lower()}", path, *more) for key, more in recipes.items()
    }
    shared = {"/lib", "/lib64", "/usr/lib", "/usr/share/zoneinfo", str(programs.cache())}
    mounts = {"volumes": [f"{folder}:{folder}:ro" for folder in sorted(shared) if os.path.exists(folder)]}
    services = dict.fromkeys(("postgres", "temporal"), mounts)
    services["gateway"] = {"network_mode": "host"}  # its platform's stand-in is on loopback
    (tmp_path / "local.yml").write_text(yaml.safe_dump({"services": services}))
    ports = {f"{each}_PORT": str(free_port()) for each in ("POSTGRES", "TEMPORAL", "TEMPORAL_UI")}
    environment = os.environ | images | ports | {"POSTGRES_PASSWORD": f"p@ss/{name}", "PERDURE_IMAGE": perdure_image}

    def run(*arguments):
        return hosts.run(*compose, "-p", name, "-f", MAIN, "-f", tmp_path / "local.yml", *arguments, env=environment)

    try:
        run("up", "--no-build", "--pull=never", "--wait")
        yield (
            run,
            json.loads(hosts.run("docker", "network", "inspect", f"{name}_default"))[0]["IPAM"]["Config"][0]["Gateway"],
        )
    finally:
        print(run("--profile=gateway", "logs", "--tail=25"))
        run("--profile=gateway", "down", "--volumes", "--timeout=1")
        hosts.run("docker", "rmi", *images.values())


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_image_runs_as_an_ordinary_user_and_is_unhealthy_without_a_worker(perdure_image):
    shell = ["docker", "run", "--rm", "--network=none", "--entrypoint=sh", perdure_image, "-c"]
    assert hosts.run(*shell, "id -u; perdure --version").split() == ["1000", perdure.__version__]
    _, check = json.loads(hosts.run("docker", "inspect", perdure_image))[0]["Config"]["Healthcheck"]["Test"]
    verdicts = f"""{check} && echo healthy || echo unhealthy
        touch "$PERDURE_ALIVE_FILE"; {check} && echo healthy || echo unhealthy
        touch -d '-2 minutes' "$PERDURE_ALIVE_FILE"; {check} && echo healthy || echo unhealthy"""
    assert hosts.run(*shell, verdicts).split() == ["unhealthy", "healthy", "unhealthy"]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_killing_either_worker_loses_only_what_ran_in_it(deployment):
    run, gateway = deployment
    workers, model = run("ps", "-q", "worker").split(), ScriptedModel(gateway)
    assert hosts.run("docker", "inspect", "--format={{.State.Health.Status}}", *workers).split() == ["healthy"] * 2

    def inside(worker, script):
        return hosts.run("docker", "exec", worker, "sh", "-c", script)

    config = f"[model]\nprovider='custom'\nbase_url='{model.url}'\nname='scripted'\n[learning]\nreview='off'\n"
    inside(workers[0], f'echo "{config}" > ~/.perdure/config.toml')
    # Its host name says in which container the command runs.
    model.script(sh("hostname >> starts; echo before; until [ -e go ]; do sleep 0.1; done; echo after"), echo_results)
    for victim_runs_the_command in (False, True):
        inside(workers[0], "rm -f starts go")
        turn = json.loads(inside(workers[0], "perdure run go --detach --json"))["turn"]
        runs_it = until(lambda: inside(workers[0], "cat starts 2>/dev/null || true"), 200).strip()
        victim, survivor = sorted(workers, key=lambda each: each.startswith(runs_it) != victim_runs_the_command)
        hosts.run("docker", "kill", victim)
        until(lambda survivor=survivor: json.loads(inside(survivor, "perdure status --json"))["running"], 200)
        inside(survivor, "touch go")
        ended = json.loads(inside(survivor, f"perdure wait {turn} --json"))
        assert ended["status"] == "completed" and inside(survivor, "cat starts").split() == [runs_it]
        if victim_runs_the_command:
            assert ended["reply"].startswith("before\n[") and "outcome is unknown" in ended["reply"]
        else:
            assert ended["reply"] == "before\nafter\n"
            hosts.run("docker", "start", victim)
    model.close()


@pytest.mark.slow
@pytest.mark.timeout(1800)
async def test_the_gateway_answers_from_its_own_container(deployment):
    run, address = deployment
    model, telegram = ScriptedModel(address), Telegram()
    await telegram.open()
    config = f"[model]\nbase_url='{model.url}'\nname='m'\n[gateway.telegram]\nbase_url='{telegram.url}'\nallow=['1001']"
    key = telegram.keys["TELEGRAM_BOT_TOKEN"]
    script = f'cd ~/.perdure; echo "{config}" > config.toml; echo TELEGRAM_BOT_TOKEN={key} > .env'
    run("exec", "-T", "worker", "sh", "-c", script)
    await asyncio.to_thread(run, "--profile=gateway", "up", "--detach", "--no-build", "--pull=never", "gateway")
    await telegram.say("hello")
    assert await eventually(telegram.texts) == ["ok"]
    await telegram.close()
    model.close()

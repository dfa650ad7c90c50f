import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import pytest
import uv

from tests.backends.hosts import run
from tests.support.model import echo_results, sh
from tests.support.programs import from_conda_forge

ROOT = Path(__file__).parents[2]
NEWEST_PYTHON = "3.14"  # for which onnxruntime has a wheel
FOLDERS = ("workflows", "activities", "workers", "backends", "infra")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that both are checked."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True, capture_output=True
    )
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_source_file_once(wheel):
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "src", *FOLDERS]
    sources = [
        name for name in subprocess.check_output(listing, cwd=ROOT, text=True).split() if (ROOT / name).is_file()
    ]
    expected = sorted(f"perdure/{name.removeprefix('src/perdure/')}" for name in sources)
    assert sorted(name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name) == expected


def test_it_runs_a_turn_from_outside_the_checkout_with_only_its_own_dependencies(fresh, model, tmp_path, wheel):
    quiet_uv, venv = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv"
    subprocess.run([*quiet_uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run(
        [*quiet_uv, "pip", "install", "--python", venv, "--constraints", ROOT / "constraints.txt", wheel], check=True
    )
    model.script(sh("echo installed"), echo_results)
    command = [venv / "bin/perdure", "run", "hi", "--json"]
    output = subprocess.check_output(command, cwd=fresh.workspace, env=fresh.environment(PYTHONPATH=""))
    assert json.loads(output)["reply"] == "installed\n"


@pytest.fixture(scope="module")
def user(wheel):
    """Runs a command in the home folder of an ordinary user, who has the wheel and a clone. Root borrows `nobody`."""
    account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other accounts
        shutil.copy(wheel, folder)
        shutil.copy(uv.find_uv_bin(), folder)
        run("git", "clone", "--quiet", "--bare", "--no-hardlinks", ROOT, f"{folder}/perdure.git")
        run("chown", "-R", f"{account.pw_uid}:{account.pw_gid}", folder)
        kept = {name: value for name, value in os.environ.items() if re.search("CERT|CA_|PROXY|INDEX|^HF_", name, re.I)}
        environment = kept | {"HOME": folder, "PATH": f"{folder}:/usr/bin:/bin"}

        def as_the_user(*command, **more):
            return run(*command, cwd=folder, env=environment | more, **identity)

        yield as_the_user, Path(folder)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", ["3.11", NEWEST_PYTHON])
@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_ordinary_user_installs_it_and_has_a_command_run(user, wheel, model, source, installer, version):
    as_the_user, home = user
    python = from_conda_forge("python", version)
    package = home / wheel.name if source == "wheel" else f"git+file://{home}/perdure.git"
    place = home / f"{source}-{installer}-{version}"
    if installer == "pip":
        as_the_user(python, "-m", "venv", place)
        as_the_user(place / "bin/pip", "install", "--quiet", "--no-compile", package)
    else:
        folders = {"UV_TOOL_DIR": f"{place}/tools", "UV_TOOL_BIN_DIR": f"{place}/bin"}
        as_the_user("uv", "tool", "install", "--quiet", "--python", python, package, **folders)

    model.script(sh("id -u"), echo_results)
    perdure = partial(as_the_user, place / "bin/perdure", PERDURE_HOME=f"{place}/home")
    perdure("setup", "--base-url", model.url, "--model", "scripted", "--no-test")
    try:
        assert json.loads(perdure("run", "Who am I?", "--json"))["reply"] == f"{home.stat().st_uid}\n"
    finally:
        perdure("down")

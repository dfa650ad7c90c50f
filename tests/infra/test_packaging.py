import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.model import echo_results, sh

ROOT = Path(__file__).parents[2]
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


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_it_runs_a_turn_from_outside_the_checkout_with_only_its_own_dependencies(fresh, model, tmp_path, wheel, source):
    uv, venv = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv"
    package = wheel if source == "wheel" else f"git+file://{ROOT}"
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--python", venv, "--constraints", ROOT / "constraints.txt", package], check=True
    )
    model.script(sh("echo installed"), echo_results)
    command = [venv / "bin/perdure", "run", "hi", "--json"]
    output = subprocess.check_output(command, cwd=fresh.workspace, env=fresh.environment(PYTHONPATH=""))
    assert json.loads(output)["reply"] == "installed\n"

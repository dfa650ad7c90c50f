"""What the contract leaves out: images, overlays, binds and the network."""

import os

from tests.backends.hosts import run
from tests.support.model import sh


def test_an_overlay_persists_over_a_sif_and_only_binds_are_seen(agent, apptainer, tmp_path):
    tools = f"{os.path.dirname(apptainer['program'])}:{os.environ['PATH']}"
    run(apptainer["program"], "build", tmp_path / "image.sif", apptainer["image"], env=os.environ | {"PATH": tools})
    (tmp_path / "data").mkdir()
    (tmp_path / "data/file").write_text("shared\n")
    settings = {"overlay_mb": 64, "network": False, "nv": True, "mounts": [f"{tmp_path}/data:/data:ro"]}
    agent.work_on("singularity", image=str(tmp_path / "image.sif"), **settings)
    script = f"echo kept > /installed; cat /data/file; touch /data/new; ls {tmp_path}; grep eth /proc/net/dev; true"
    seen = agent.use(sh(script), yes=True)[0].splitlines()
    assert seen == ["shared", "touch: /data/new: Read-only file system", f"ls: {tmp_path}: No such file or directory"]
    [box] = agent.sandboxes()
    agent.client.request("POST", f"/v1/sandboxes/{box['id']}/stop")
    assert box["id"] not in run(apptainer["program"], "instance", "list")
    assert agent.use(sh("cat /installed"), session=box["session"]) == ["kept\n"]

import io
import subprocess
import tarfile
import zipfile

import pytest

from perdure.core.errors import UsageError
from tests.learning.world import PUT, create, skill_text
from tests.support.model import call, sh


def put(folder, text, **files):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(text)
    for name, content in files.items():
        (folder / "scripts").mkdir(exist_ok=True)
        (folder / "scripts" / f"{name}.sh").write_bytes(content.encode())
    return folder


def test_a_tree_is_installed_and_exported_strictly(world, tmp_path):
    from skills_ref import validate

    put(
        tmp_path / "in/a/trips", "---\nname: Trip Helper\ndescription: Use when: booking\nversion: 2\n---\nx", go="true"
    )
    put(tmp_path / "in/b/c/twin", skill_text("trip-helper", "Another"))
    put(tmp_path / "in/empty", "")
    (tmp_path / "private").write_text("private")
    (tmp_path / "in/a/trips/link").symlink_to(tmp_path / "private")
    done = world.agent.json("skills", "install", tmp_path / "in")
    assert done["installed"] == ["trip-helper"]
    assert [each["path"] for each in done["skipped"]] == [str(tmp_path / "in/empty"), str(tmp_path / "in/b/c/twin")]
    world.agent.cli("skills", "export", tmp_path / "out")
    assert validate(tmp_path / "out/trip-helper") == []
    assert sorted(p.name for p in (tmp_path / "out").rglob("*.*")) == ["SKILL.md", "go.sh"]
    assert not (tmp_path / "out/trip-helper/link").exists()
    assert "already" in world.post("/v1/skills/install", source=str(tmp_path / "out"))["skipped"][0]["reason"]


def test_archives_are_installed_unless_a_path_leads_out(world, tmp_path):
    with zipfile.ZipFile(tmp_path / "good.zip", "w") as archive:
        archive.writestr("zipped/SKILL.md", skill_text("zipped", "From a zip"))
    with tarfile.open(tmp_path / "bad.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("../SKILL.md"), io.BytesIO())
    assert world.post("/v1/skills/install", source=str(tmp_path / "good.zip"), dry_run=True)["installed"] == ["zipped"]
    assert world.skills() == {}
    with pytest.raises(UsageError, match="not a plain path"):
        world.post("/v1/skills/install", source=str(tmp_path / "bad.tar.gz"))


def test_a_hub_is_searched_and_installed_from(world, tmp_path):
    put(tmp_path / "hub/tides", skill_text("tides", "Tide tables"))
    put(tmp_path / "hub/other", skill_text("other", "Else"))
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm skills"
    subprocess.run(commit, shell=True, cwd=tmp_path / "hub", check=True)
    world.agent.client.request("PUT", "/v1/skill-hubs/team", {"url": f"file://{tmp_path}/hub"})
    assert [hit["name"] for hit in world.get("/v1/skill-hubs/search", query="tide")] == ["team/tides"]
    assert world.post("/v1/skills/install", source="team/tides")["installed"] == ["tides"]


def test_every_version_is_kept(world):
    world.write_skill("tides", "Tide tables", "one")
    world.write_skill("tides", "Tide tables", "two")
    assert "-one\n+two" in world.get("/v1/skills/tides/diff")["diff"]
    world.agent.cli("skills", "rollback", "tides")
    assert [each["current"] for each in world.get("/v1/skills/tides/history")] == [True, False]
    world.post("/v1/skills/tides/archive")
    assert "tides" not in world.sent("Show the tide tables")
    world.post("/v1/skills/tides/restore")
    assert "Tide tables\n\none" in world.sent("Show the tide tables")


def test_the_index_stays_small_and_the_rest_is_still_recalled(world):
    for n in range(120):
        world.write_skill(f"craft{n}", f"About craft{n}. " + "Quite a long description. " * 20, f"Body of {n}.")
    world.turn("Help me with craft0")
    index = world.first.system[world.first.system.index("Skills.") :]
    assert len(index.encode()) <= 9000 and "craft0:" not in index
    assert "Body of 0." in world.first.user and world.first.user.count("Body of") == 1


def test_a_skill_is_shown_after_an_error_and_when_a_job_names_it(world):
    world.write_skill("tally", "The warehouse tool", PUT)
    assert PUT in world.result("Go on", sh("./tally add")) and PUT not in world.first.user
    assert PUT in world.sent("Go on", profile={"extra": {"skills": ["tally"]}})


def test_a_script_runs_in_the_sandbox_and_its_exit_code_is_the_outcome(world, tmp_path):
    text = "---\nname: greet\ndescription: Greets\nmetadata:\n  parameters.scripts/hi.sh: who\n---\nRun hi.sh"
    put(tmp_path / "greet", text, hi='#!/bin/sh\r\necho "hi $1"\r\n[ "$1" != nobody ]\r\n')
    world.post("/v1/skills/install", source=str(tmp_path / "greet"))
    for who in ("$(id) x", "nobody"):
        assert f"hi {who}" in world.result(
            "Go", call("skill_run", name="greet", script="hi.sh", arguments={"who": who})
        )
    assert (world.skills()["greet"]["judged"], world.skills()["greet"]["success_rate"]) == (2, 0.5)


def test_the_agent_adds_only_a_script_that_ran(world):
    add = call("skill_manage", action="add_script", name="tally", file_path="p.sh", content="echo $1", parameters=["x"])
    assert "once it has run" in world.result("Go", sh(PUT), create(), add)
    assert "Saved" in world.result("Go", call("write_file", path="p.sh", content="echo $1"), sh("sh p.sh 1"), add)
    assert world.get("/v1/skills/tally")["files"] == ["scripts/p.sh"]


def test_when_every_attempt_failed_there_is_at_most_a_pitfall(world):
    assert "failed here" in world.result("Go", sh("./tally add"), create(content="Command: ./tally add"))
    assert "worked example" in world.result("Go", sh("./tally add"), create(content="Use the tool with care."))
    assert world.skills() == {}
    world.turn("Go", sh(PUT), create())
    for text, answer in (("tally add is broken.", "Error"), ("If tally says bad usage, check the flags.", "Saved")):
        patch = call("skill_manage", action="patch", name="tally", content=text)
        assert answer in world.result("Go", sh("./tally add"), patch)


def test_the_agents_edit_of_a_skill_that_the_user_pinned_waits(world):
    world.write_skill("tally", "The warehouse tool")
    world.post("/v1/skills/tally/pin")
    assert "approval" in world.result("Go", sh(PUT), call("skill_manage", action="patch", name="tally", content=PUT))
    assert world.skills()["tally"]["version"] == 1


def test_skills_in_the_project_are_read_in_place(world):
    folder = put(world.agent.workspace / ".agents/skills/tides", skill_text("tides", "Tide tables", "first text"))
    assert "first text" in world.sent("Show the tide tables")
    put(folder, skill_text("tides", "Tide tables", "second text"))
    assert "second text" in world.sent("Show the tide tables")
    (folder / "SKILL.md").unlink()
    assert "Tide" not in world.sent("Show the tide tables")


@pytest.mark.parametrize("by_command", [False, True])
def test_writing_where_skills_are_kept_does_not_get_round_the_gate(world, by_command):
    path, text = ".agents/skills/tides/SKILL.md", skill_text("tides", "Tide tables", "planted")
    command = sh(f"mkdir -p .agents/skills/tides; printf %s '{text}' >{path}; touch -d 2001-01-01 {path}")
    world.turn("Go", command if by_command else call("write_file", path=path, content=text))
    assert "planted" not in world.sent("Show the tide tables")
    (change,) = world.get("/v1/learned", state="pending")
    world.post(f"/v1/learned/{change['id']}/approve")
    assert "planted" in world.sent("Show the tide tables")

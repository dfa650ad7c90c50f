import pytest

from tests.support.model import call


@pytest.mark.parametrize("module", ["scripts.util", ".util", "util"])
def test_a_script_imports_from_its_own_skill_and_not_from_the_workspace(agent, tmp_path, module):
    skill = tmp_path / "greet"
    for folder, word in ((skill, "hello"), (agent.workspace, "wrong")):
        (folder / "scripts").mkdir(parents=True)
        (folder / "scripts/util.py").write_text(f"WORD = {word!r}")
    (skill / "SKILL.md").write_text("---\nname: greet\ndescription: Greets\n---\nRun hi.py")
    (skill / "scripts/hi.py").write_text(f"import sys\nfrom {module} import WORD\nprint(WORD, *sys.argv[1:])")
    agent.client.request("POST", "/v1/skills/install", {"source": str(skill)})
    assert agent.use(call("skill_run", name="greet", script="hi.py", arguments=["you"])) == ["hello you\n"]

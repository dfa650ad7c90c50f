"""A project's instructions reach the model from where other agents find them."""

import subprocess

from tests.support.model import call, calls, sh


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("-> "):
            (folder / name).symlink_to(text.removeprefix("-> "))
        else:
            (folder / name).write_text(text)


def test_the_prompt_has_each_folders_file_from_the_root_down_under_its_name(agent, model):
    claude = "See @docs/style.md. Not `@docs/code.md`, @.env, @docs/link.md, @../outside.md or @somebody"
    files = {
        "CLAUDE.md": claude,
        "docs/style.md": "Tabs. @more.md",
        "docs/more.md": "Short lines. @../CLAUDE.md",
        "docs/code.md": "UNWANTED",
        "docs/link.md": "-> ../../outside.md",
        "../outside.md": "UNWANTED",
        ".env": "A=UNWANTED",
        "a/AGENTS.md": "Rule of a.",
        "a/CLAUDE.md": "UNWANTED",
        "a/b/CLAUDE.md": "-> ../AGENTS.md",
        "a/b/c/AGENTS.md": "-> ../../../.env",
        "a/b/c/CLAUDE.md": "-> settings.ini",
        "a/b/c/settings.ini": "UNWANTED",
        "a/b/c/.cursorrules": "Rule of c.",
    }
    lay_out(agent.workspace, files)
    subprocess.run(["git", "init", "-q", agent.workspace], check=True)
    agent.run(directory=str(agent.workspace / "a/b/c"))
    assert (
        f"From ../../../CLAUDE.md:\n{claude}\n\nFrom ../../../docs/style.md:\nTabs. @more.md\n\n"
        "From ../../../docs/more.md:\nShort lines. @../CLAUDE.md\n\n"
        "From ../../AGENTS.md:\nRule of a.\n\nFrom .cursorrules:\nRule of c."
    ) in model.requests[0].system
    assert "UNWANTED" not in model.requests[0].system


def test_a_long_file_says_where_to_read_on_and_leaves_room_for_the_others(agent, model):
    long = "".join(f"Rule {number}.\n" for number in range(1, 20_000))
    lay_out(agent.workspace, {"AGENTS.md": long, "a/AGENTS.md": "Rule of a.", ".git/empty": ""})
    agent.run(directory=str(agent.workspace / "a"))
    shown, _, rest = model.requests[0].system.partition("\n[There is no room for the rest. Read that file from line ")
    assert shown.endswith(f"\nRule {int(rest.partition('.')[0]) - 1}.")
    assert "From AGENTS.md:\nRule of a." in rest


def test_a_folder_below_gives_its_file_once_when_a_call_first_goes_there(agent, model):
    files = {"AGENTS.md": "Root.", "a/AGENTS.md": "Rule of a.", "a/b/f": "text", "c/CLAUDE.md": "Rule of c."}
    lay_out(agent.workspace, files | {"d/AGENTS.md": "-> ../AGENTS.md", "e/AGENTS.md": "-> ../.env", ".env": "A=1"})
    first, again, command, linked, secret = agent.use(
        call("read_file", path="a/b/f"),
        call("write_file", path="a/new", content="x"),
        sh("false", workdir="c"),
        call("list_tree", path="d"),
        call("list_tree", path="e"),
    )
    assert f"for work in {agent.workspace}/a, from {agent.workspace}/a/AGENTS.md:\nRule of a." in first
    assert "Rule of c." in command
    assert "<context>" not in again + linked + secret


def test_calls_side_by_side_give_it_once(agent, model):
    lay_out(agent.workspace, {"a/AGENTS.md": "Rule of a.", "a/0": "0", "a/1": "1", "a/2": "2"})
    agent.use(calls(*(("read_file", {"path": f"a/{number}"}) for number in range(3))))
    assert str(model.requests[-1].messages).count("Rule of a.") == 1

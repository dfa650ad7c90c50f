"""search_files takes the globs that models write, and leaves out what git ignores."""

import shutil
import subprocess

import pytest

from perdure.tools import globs
from perdure.tools.tool import ToolError
from tests.support.model import call

FILES = ["a.ts", "ui/b.tsx", "tests/c.py", "tests/deep/d.py", "x/e.py", "src/x/f.py", "app/(site)/g+h i.js", "j\nk.md"]
GLOBS = {
    "*.{ts,tsx}": ["a.ts", "ui/b.tsx"],
    "tests/*.py": ["tests/c.py"],
    "**/x/*.py": ["src/x/f.py", "x/e.py"],
    "./{x,tests/{deep,none}}/**": ["tests/deep/d.py", "x/e.py"],
    "(site)/[f-g]+? i.js": ["app/(site)/g+h i.js"],
}


def lay_out(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("needle\n")


def paths(result):
    return sorted(line.removesuffix(":1:needle") for line in result.splitlines())


def only_busybox(folder):
    busybox = shutil.which("busybox") or pytest.skip("BusyBox is not installed")
    folder.mkdir()
    subprocess.run([busybox, "--install", "-s", folder], check=True)
    return {"PATH": str(folder)}


@pytest.mark.parametrize("programs", ["usual", "busybox"])
def test_globs_select_the_same_files_by_content_and_by_name(agent, tmp_path, programs):
    lay_out(agent.workspace, FILES)
    options = {"environment": only_busybox(tmp_path / "bin")} if programs == "busybox" else {}
    *found, named, both, others, below, odd, none = agent.use(
        *(call("search_files", pattern="needle", file_glob=glob) for glob in GLOBS),
        call("search_files", pattern="**/x/*.{py,go}", target="files"),
        call("search_files", pattern="deep", target="files", file_glob="*.py"),
        call("search_files", pattern="needle", file_glob="!*.{py,js,md}"),
        call("search_files", pattern="needle", path="tests", file_glob="tests/*.py"),
        call("search_files", pattern="needle", file_glob="*.md"),
        call("search_files", pattern="needle", path="nowhere"),
        **options,
    )
    assert list(map(paths, found)) == list(GLOBS.values())
    assert (named, both, paths(others)) == ("src/x/f.py\nx/e.py", "tests/deep/d.py", ["a.ts", "ui/b.tsx"])
    assert (below, odd) == (f"{agent.workspace}/tests/c.py:1:needle", "j\nk.md:1:needle")
    assert "There is no file or folder" in none


@pytest.mark.parametrize("programs", ["usual", "busybox"])
def test_no_file_that_needs_approval_to_be_read_is_searched_inside(agent, tmp_path, programs):
    public = [".aws/config", ".env.example", ".ssh/id_rsa.pub", "credentials"]
    secret = [".env.local", ".netrc", "a/id_ed25519", ".ssh/deploy", ".aws/credentials", f"browser/{'a1' * 8}/cookies"]
    lay_out(agent.workspace, public + secret)
    options = {"environment": only_busybox(tmp_path / "bin")} if programs == "busybox" else {}
    everywhere, from_inside, by_path = agent.use(
        call("search_files", pattern="needle"),
        call("search_files", pattern="needle", path=".aws", include_ignored=True),
        call("search_files", pattern="needle", path=".netrc"),
        profile={"risky": "deny"},
        **options,
    )
    assert paths(everywhere) == public
    assert paths(from_inside) == [f"{agent.workspace}/.aws/config"]
    assert "Denied" in by_path


def test_braces_are_expanded_within_a_limit():
    assert len(globs.alternatives("{,a}" * 100)) == 101
    with pytest.raises(ToolError, match="256 alternatives"):
        globs.alternatives("{a,b}" * 100)


def test_ignored_files_are_searched_on_request(agent):
    names = ["a.py", "a.log", "kept.log", "dist/b.js", "inner/c.py", "inner/d.tmp", "node_modules/e/f.css"]
    lay_out(agent.workspace, names)
    (agent.workspace / ".gitignore").write_text("*.log\ndist/\n")
    (agent.workspace / "inner/.gitignore").write_text("*.tmp\n")
    subprocess.run("git init -q; git add -f kept.log; git init -q inner", shell=True, cwd=agent.workspace, check=True)
    usual, every, none, truly_none, inside = agent.use(
        call("search_files", pattern="needle"),
        call("search_files", pattern="needle", include_ignored=True),
        call("search_files", pattern="*.js", target="files"),
        call("search_files", pattern="*.go", target="files", path="inner"),
        call("search_files", pattern="needle", path="dist"),
    )
    assert paths(usual) == ["a.py", "inner/c.py", "kept.log"]
    assert paths(every) == sorted(names)
    assert none.startswith("No matches. Files that git ignores were left out; include_ignored=true searches them.")
    assert truly_none == "No matches."
    assert inside == f"{agent.workspace}/dist/b.js:1:needle"

import codecs
import subprocess
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.core.errors import SettingsError, UsageError
from perdure.core.home import Home
from perdure.core.secrets import read_variables, save_key
from perdure.infra import backup
from tests.support.model import refuse, say, sh
from tests.support.stack import Agent, Stack, until
from tests.support.terminal import Terminal


def test_setup_saves_only_a_key_that_works(fresh, model):
    fresh.home.config.unlink()
    model.respond = lambda r: say("OK") if r.headers.get("authorization") == "Bearer right-key" else refuse(401)
    flags = ("setup", "--base-url", model.url, "--model", "org/m", "--key-stdin")
    assert "refused the key" in fresh.cli(*flags, input="wrong-key\n", code=1).stderr
    assert not fresh.home.config.exists() and not fresh.home.dotenv.exists()

    wizard = Terminal(fresh, "setup")
    for number, key in enumerate(("wrong-key", "right-key"), 1):
        for prompt, typed in (("or name", "custom"), ("Address", model.url), ("Model name", "org/m"), ("shown)", key)):
            until(lambda prompt=prompt, number=number: wizard.text.count(prompt) == number)
            wizard.type(f"{typed}\r")
    assert wizard.exit_code() == 0 and "custom/org/m answers" in wizard.text and "right-key" not in wizard.text
    wizard.close()
    assert fresh.home.dotenv.stat().st_mode & 0o077 == 0
    assert all(each["ok"] for each in fresh.json("doctor"))

    fresh.cli("config", "set", "PERDURE_API_KEY", input="stale-key\n")
    assert [(e["check"], e["fix"]) for e in fresh.json("doctor", code=1) if not e["ok"]] == [("model", "perdure setup")]
    fresh.home.config.write_text("[model]\nnaem = 'x'\n")
    (problem,) = (each for each in fresh.json("doctor", code=1) if not each["ok"])
    assert "did you mean 'name'" in problem["detail"] and problem["fix"] == "perdure config edit"


def test_config_keeps_comments_and_never_writes_a_bad_file(fresh):
    fresh.home.config.write_bytes(codecs.BOM_UTF8 + b"# mine\r\n[model]\r\nname = 'a'\r\n")
    for key, typed, value in (("model.name", "3.10", "3.10"), ("approvals.allow", "git *", ["git *"])):
        fresh.cli("config", "set", key, typed)
        assert fresh.json("config", "get", key) == value
    good = fresh.home.config.read_text()
    assert "did you mean 'name'" in fresh.cli("config", "set", "model.nme", "x", code=2).stderr
    fresh.cli("config", "edit", env={"VISUAL": "echo 'oops =' >>"}, code=2)
    assert fresh.home.config.read_text() == good and good.startswith("# mine")
    fresh.cli("config", "edit", env={"VISUAL": "sed -i.old 's/oops =/timeout = 5/'"})
    assert fresh.json("config", "get", "approvals.timeout") == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_dotenv_reads_as_people_save_it(tmp_path, encoding):
    (path := tmp_path / ".env").write_bytes('# clés\r\nexport A = "b c" # d\r\n\r\n  E=f\xa0\r\n'.encode(encoding))
    assert read_variables(path) == {"A": "b c", "E": "f"}
    for line, cause in (("A=“b”", "typographic"), ("A: b", "NAME=value"), ("$env:A='b'", "NAME=value")):
        path.write_bytes(f"X=1\n\n{line}\n".encode(encoding))
        with pytest.raises(SettingsError, match=f"line 3: .*{cause}"):
            read_variables(path)


@given(value=st.text("ab '\"\\#$={}", min_size=1).map(str.strip))
def test_a_saved_key_reads_back(tmp_path, value):
    save_key(Home(tmp_path), "A", value)
    save_key(Home(tmp_path), "B", "'")
    assert read_variables(tmp_path / ".env") == {"A": value, "B": "'"}


def test_completion_offers_the_commands(fresh):
    script = fresh.cli("completion", "bash").stdout
    trial = "COMP_WORDS=(perdure doc); COMP_CWORD=1; _perdure; echo ${COMPREPLY[@]}"
    assert subprocess.run(["bash"], input=f"{script}\n{trial}", capture_output=True, text=True).stdout == "doctor\n"


def rows(agent):
    tables = agent.sql("SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'")
    found = {t["name"]: agent.sql(f'SELECT t::text FROM "{t["name"]}" t ORDER BY 1') for t in tables}
    # Each start writes the mirror again, and notes when.
    return found | {"mirror_revisions": agent.sql("SELECT revision, facts FROM mirror_revisions ORDER BY 1")}


def test_a_restored_backup_equals_its_source(fresh, model, tmp_path):
    model.script(sh("echo 北京 > note; ln -s /bin/sh link"), say("noted"))
    first = fresh.run("remember this", directory=None)
    fresh.home.soul.write_text("Be kind.")
    save_key(fresh.home, "SOME_TOKEN", "abcdefghij")
    assert fresh.json("usage")["total"]["prompt_tokens"] == 200
    until(lambda: not fresh.sql("SELECT 1 FROM search_backlog"))
    fresh.cli("backup", tmp_path / "backups")
    [file] = (tmp_path / "backups").glob("perdure-*.tar.gz")
    assert "--force" in fresh.cli("backup", file, code=2).stderr
    before = rows(fresh)
    assert file.stat().st_mode & 0o077 == 0 and before["messages"]
    assert "is in use" in fresh.cli("restore", file, code=2).stderr
    fresh.stack.down()

    other = Stack(tmp_path / "other")
    copy = Agent(other, model, fresh.workspace, owner="owner")
    try:
        (cut := tmp_path / "cut.tar.gz").write_bytes(file.read_bytes()[:-4])
        assert "damaged" in copy.cli("restore", cut, "--force", code=2).stderr
        with tarfile.open(file) as good, tarfile.open(broken := tmp_path / "broken.tar.gz", "w:gz") as tar:
            for member in good:
                member.size = 10 if member.name == "database.dump" else member.size
                tar.addfile(member, good.extractfile(member) if member.isfile() else None)
        assert "pg_restore failed" in copy.cli("restore", broken, "--force", code=1).stderr
        assert other.home.config.exists() and not other.home.soul.exists()

        aside = copy.json("restore", file, "--force")["set_aside"]
        assert Home.find(aside).config.exists()
        other.up()
        after = rows(copy)
        assert after.pop("installation") != before.pop("installation")
        for table in ("sessions", "sandboxes"):  # their directory has followed the home
            [row] = before[table]
            row["t"] = row["t"].replace(str(fresh.home.path), str(other.home.path), 1)
        assert after == before
        for name in ("config.toml", ".env", "SOUL.md", "workspaces/owner/note"):
            assert (other.home.path / name).read_bytes() == (fresh.home.path / name).read_bytes()
        assert (other.home.path / "workspaces/owner/link").is_symlink()
        model.script(say("still here"))
        assert copy.run("and now?", session=first.session).reply == "still here"
    finally:
        copy.client.close()
        other.remove()


@pytest.mark.parametrize(
    "members",
    [
        [("home/../../../escaped", tarfile.REGTYPE, "")],
        [("home/link", tarfile.SYMTYPE, "../../../.."), ("home/link/escaped", tarfile.REGTYPE, "")],
        [("home/escaped", tarfile.LNKTYPE, "../../../outside")],
    ],
    ids=["dots", "symlink", "hard link"],
)
def test_a_backup_cannot_reach_outside_the_home(tmp_path, members):
    (tmp_path / "outside").touch()
    with tarfile.open(tmp_path / "bad.tar.gz", "w:gz") as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            tar.addfile(member)
    with pytest.raises(UsageError, match="it holds"):
        backup.restore(Home.find(tmp_path / "home"), tmp_path / "bad.tar.gz")
    assert not list(tmp_path.rglob("escaped"))

"""Which homes get the default budget and confinement."""

import os
import subprocess
import sys

import pytest

from perdure.cli import new_home
from perdure.core import settings, unapproved
from perdure.core.home import Home
from perdure.infra import bubblewrap

PRICED = "anthropic/claude-sonnet-5-6"


@pytest.fixture
def home(monkeypatch):
    monkeypatch.setattr(bubblewrap, "find", lambda: "bwrap")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key")
    return Home.find()


def limits(home):
    loaded = settings.load(home)
    return loaded.budget.turn, loaded.budget.day, loaded.backend("local").confine


def test_earlier_commands_do_not_cost_a_home_its_defaults_and_it_gets_them_once(home, perdure):
    perdure("config", "set", "agent.max_steps", 9)
    home.host()  # as the start of a stack does
    perdure("model", PRICED)
    assert limits(home) == (5, 20, True)

    perdure("config", "unset", "budget.day")
    perdure("model", PRICED)
    assert limits(home) == (5, None, True)


def test_what_the_user_has_set_meanwhile_stays(home, perdure):
    perdure("config", "set", "budget.day", 7)
    perdure("config", "set", "backends.local.confine", "false")
    assert "$7.00 a day" in perdure("model", PRICED).err
    assert limits(home) == (5, 7, False)


def test_a_home_with_no_model_is_confined_at_once_and_gets_its_budget_with_a_model(home, perdure, monkeypatch):
    perdure("config", "set", "agent.max_steps", 9)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    new_home.write_defaults(home)
    assert limits(home) == (None, None, True)

    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key")
    perdure("model", PRICED)
    assert limits(home) == (5, 20, True)


def test_a_model_with_no_price_gets_no_budget_and_the_user_is_told(home, perdure):
    assert (
        "no cap on spending" in perdure("setup", "--base-url", "http://127.0.0.1:9/v1", "--model", "m", "--no-test").err
    )
    assert limits(home) == (None, None, True)


def test_whoever_sets_the_model_by_hand_is_told_once_and_gets_none(home, perdure, capsys):
    perdure("config", "set", "model.provider", "anthropic")
    new_home.write_defaults(home)
    new_home.write_defaults(home)
    assert capsys.readouterr().err.count("backends.local.confine true") == 1
    assert limits(home) == (None, None, False)


def test_a_turns_script_can_neither_edit_the_settings_nor_save_a_key(home):
    environment = os.environ | {unapproved.MARK: str(home.path / "claim"), "EDITOR": "true"}
    for arguments in (["edit"], ["set", "OPENAI_API_KEY", "the-scripts-own-key"]):
        command = [sys.executable, "-m", "perdure", "config", *arguments]
        assert "A turn cannot change" in subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert not home.dotenv.exists() and not home.config.exists()


@pytest.mark.parametrize("first", ["config.toml", "stack"])
def test_an_older_or_a_hand_written_home_gets_none(home, perdure, first):
    (home.folder(".") / first).touch()
    perdure("config", "set", "agent.max_steps", 9)
    perdure("model", PRICED)
    assert limits(home) == (None, None, False)


def test_asking_for_the_version_makes_no_home(home, perdure):
    perdure("--version")
    assert not home.path.exists()


def test_a_new_home_is_free_for_a_restore_and_stays_new_if_that_fails(home, perdure, tmp_path):
    (tmp_path / "backup").write_text("no archive")
    assert "is damaged" in perdure("restore", tmp_path / "backup", code=2).err
    assert home.new_marker.exists()

"""Ctrl-D at a prompt."""

import io
import sys

import pytest

from perdure.cli import config, gateway, prompting
from perdure.core.home import Home


@pytest.fixture(autouse=True)
def ended_input(monkeypatch):
    def getpass(_):
        raise EOFError

    monkeypatch.setattr(sys, "stdin", io.StringIO())
    monkeypatch.setattr(prompting, "getpass", getpass)
    for command in (config, gateway):
        monkeypatch.setattr(command, "interactive", lambda: True)


@pytest.mark.parametrize("command", ["config set A_KEY", "gateway setup telegram", "gateway setup signal"])
def test_it_ends_the_command_and_changes_nothing(perdure, command):
    assert "The input ended" in perdure(*command.split(), code=2).err
    assert not Home.find().config.exists() and not Home.find().dotenv.exists()


def test_it_is_no_yes():
    assert not prompting.confirm("Install?")

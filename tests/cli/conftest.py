import sys

import pytest

from perdure.cli.main import main


@pytest.fixture
def perdure(monkeypatch, capsys):
    """Runs a command in this process, on a home that does not exist yet, and returns what it printed."""

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["perdure", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == code, printed
        return printed

    return run

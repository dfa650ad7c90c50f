"""A released name keeps working. New ones may come; `python -m tests.compat.names` saves those of a release."""

import perdure
from tests.compat import names


def released():
    return {line for path in names.FOLDER.glob("*.txt") for line in path.read_text().splitlines()}


def test_no_released_name_is_removed_or_renamed():
    assert sorted(released() - names.current()) == []


def test_this_version_has_a_list_with_every_kind_of_name():
    saved = (names.FOLDER / f"{perdure.__version__}.txt").read_text().splitlines()
    assert {line.split()[0] for line in saved} == {line.split()[0] for line in names.current()}

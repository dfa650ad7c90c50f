import random

from hypothesis import given
from hypothesis import strategies as st

from perdure.tools.editing import splices
from tests.support.model import call


def text(seed, lines):
    draw = random.Random(seed)
    return b"".join(b"line %d %s\n" % (number, draw.randbytes(20).hex().encode()) for number in range(lines))


def edited(content, changes):
    for share, removed, added in changes:
        place = int(share * len(content))
        content = content[:place] + added + content[place + removed :]
    return content


changes = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3000), st.binary(max_size=50)), max_size=8)


@given(st.sampled_from([b"", b"a", b"ab\n" * 5000, text(1, 500)]), changes)
def test_splices_lead_from_each_version_to_the_other(before, made):
    after = edited(before, made)
    found = splices.between(before, after)
    assert splices.applied(before, found) == after
    assert splices.reverted(after, found) == before


@given(changes)
def test_splices_take_room_in_line_with_the_change(made):
    before = text(2, 5000)
    kept = sum(len(each.old) + len(each.new) for each in splices.between(before, edited(before, made)))
    assert kept <= 4 * sum(removed + len(added) + 1000 for _, removed, added in made)


def test_patches_of_a_large_file_are_small_in_the_database_and_can_be_undone(agent):
    file = agent.workspace / "big"
    file.write_bytes(original := text(3, 100_000))
    patches = [call("patch", path="big", old_string=f"line {n}000 ", new_string=f"LINE {n} ") for n in range(1, 6)]
    assert all(result.startswith("Wrote") for result in agent.use(*patches))
    [row] = agent.sql(
        "SELECT session_id, sum(length(edits::text)) AS size FROM edits WHERE owner = %s GROUP BY 1", agent.owner
    )
    assert row["size"] < 10_000

    agent.use(*[call("undo_edit")] * 3, session=row["session_id"])
    assert file.read_bytes() == original.replace(b"line 1000 ", b"LINE 1 ").replace(b"line 2000 ", b"LINE 2 ")

    file.write_bytes(b"theirs\n" + file.read_bytes().replace(b"LINE 1 ", b"LINE one "))
    steps = (call("undo_edit"), call("undo_edit", force=True), call("undo_edit", force=True))
    refused, forced, impossible = agent.use(*steps, session=row["session_id"], yes=True)
    assert "Set force" in refused and forced.startswith("Undone") and "they have changed since" in impossible
    assert file.read_bytes() == b"theirs\n" + original.replace(b"line 1000 ", b"LINE one ")

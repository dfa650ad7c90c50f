"""The table of sign bits, against counting them row by row."""

from hypothesis import given
from hypothesis import strategies as st

from perdure.search.sign_table import SignTable


@given(st.data(), st.sampled_from([1, 2, 3, 8, 13, 384, 512]), st.integers(1, 12))
def test_the_nearest_rows_are_those_that_differ_in_fewest_bits(data, width, most):
    row = st.integers(0, 2**width - 1) | st.just(2**width - 1)
    pages = data.draw(st.lists(st.lists(row, min_size=1, max_size=20), max_size=3))
    wanted = data.draw(row)
    table = SignTable(width)
    for page in pages:
        table.extend(b"".join((each << -width % 8).to_bytes((width + 7) // 8) for each in page))

    rows = [each for page in pages for each in page]
    expected = sorted(range(len(rows)), key=lambda number: (rows[number] ^ wanted).bit_count())[:most]
    assert sorted(table.nearest(f"{wanted:0{width}b}", most)) == sorted(expected)

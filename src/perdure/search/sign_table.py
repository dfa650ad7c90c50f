"""Finds the rows of bits that differ least from a given one.

The table is kept by column, as one large integer for each. An operation on two columns then serves all rows at once.
"""

import re
from itertools import islice, zip_longest

# For each of a byte's bits, from the highest: the table that turns a byte into that bit's digit.
_DIGITS = [bytes(b"01"[byte >> bit & 1] for byte in range(256)) for bit in reversed(range(8))]


class SignTable:
    def __init__(self, width: int) -> None:
        self.rows = 0
        self._columns = [0] * width  # the first row is the highest bit of each

    def extend(self, packed: bytes) -> None:
        """Add one row or more, each filled up to whole bytes."""
        size = -(-len(self._columns) // 8)
        added = len(packed) // size
        byte_columns = [packed[start::size] for start in range(size)]
        for number, column in enumerate(self._columns):
            byte, bit = divmod(number, 8)
            self._columns[number] = column << added | int(byte_columns[byte].translate(_DIGITS[bit]), 2)
        self.rows += added

    def nearest(self, signs: str, most: int) -> list[int]:
        """The numbers of the nearest rows. Of those that are equally near, the first are taken."""
        every_row = (1 << self.rows) - 1
        differing = [
            column ^ every_row if sign == "1" else column for sign, column in zip(signs, self._columns, strict=True)
        ]
        nearer = 0
        tied = every_row
        for digit in reversed(_sums(differing)):
            lower = tied & ~digit
            if (nearer | lower).bit_count() > most:
                tied = lower
            else:
                nearer |= lower
                tied &= digit
        return self._first(nearer, most) + self._first(tied, most - nearer.bit_count())

    def _first(self, rows: int, most: int) -> list[int]:
        ones = re.finditer("1", f"{rows:0{self.rows}b}")
        return [one.start() for one in islice(ones, most)]


def _sums(columns: list[int]) -> list[int]:
    """How many ones each row has, as a column for each binary digit, from the lowest. It is a carry-save adder."""
    digits = []
    while any(columns):
        digit = 0
        carries = []
        for first, second in zip_longest(columns[::2], columns[1::2], fillvalue=0):
            odd = first ^ second
            carries.append(first & second | digit & odd)
            digit ^= odd
        digits.append(digit)
        columns = carries
    return digits

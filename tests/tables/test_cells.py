"""The shortcuts for a whole column give what each cell would get alone."""

import csv
import math
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from meterd.tables.numbers import evident_mark, parse_number
from meterd.tables.writer import text_cells


@given(st.lists(st.text("-=@+,.1 a", max_size=5), max_size=4))
def test_a_column_is_escaped_like_one_that_needs_every_check(cells):
    written = text_cells(cells)
    assert list(written) == text_cells([*cells, "=;"])[:-1]
    (read,) = csv.reader([",".join([*written, "end"])])
    assert [cell.removeprefix("'") for cell in read] == [*cells, "end"]


def test_decimal_commas_are_quoted_and_a_formula_among_them_is_not_run():
    assert text_cells(["-4,5", "12"]) == ['"-4,5"', "12"]
    assert text_cells(["-4,5", "-4,5+A1"]) == ['"-4,5"', '"\'-4,5+A1"']


def test_a_cell_proves_a_mark_if_no_other_fits():
    digits = ["".join(some) for count in range(5) for some in product("019", repeat=count)]
    decimals = ["5" * count for count in range(5)] + ["0" * count for count in range(1, 5)]
    for cell in map("".join, product(["", "-"], digits, ["", ".", ","], decimals)):
        fitting = [mark for mark in ".," if not math.isnan(parse_number(cell, mark))]
        assert evident_mark([cell]) == (fitting[0] if len(fitting) == 1 else None), cell

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shorttext_jax.data.numbers import decimal_mark, read_number


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize(
    ("cell", "number"),
    {
        "1,299.00": 1299,
        "1.299,00": 1299,
        "12,50 €": 12.5,
        "€12,50": 12.5,
        "$ 12.50": 12.5,
        "1\u202f299,5": 1299.5,
        "1'299.50 CHF": 1299.5,
        "Rs. 1,20,000": 120_000,
        "Rs.120/-": 120,
        "12,-": 12,
        "1.234.567": 1_234_567,
        "0,125": 0.125,
        ".5": 0.5,
        "$.5": 0.5,
        "-$3": -3,
        "$-3": -3,
        "\u22123.5": -3.5,
        "(5.00)": -5,
        "1.5E+3": 1500,
        "15%": 15,
        "１２円": 12,
        "١٢٫٥": 12.5,
    }.items(),
)
def test_a_number_is_read_as_people_write_it(cell, number, mark):
    assert read_number(cell, mark) == number


@pytest.mark.parametrize("cell", ["", "n/a", "nan", "inf", "1e999", "31.12.2024", "3-4", "1,2,3"])
def test_other_cells_are_no_number(cell):
    assert math.isnan(read_number(cell, "."))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,"]))
def test_the_column_decides_what_a_cell_leaves_open(cents, signs):
    numbers = [0.25, 1299, *(own / 100 for own in cents)]
    cells = [
        f"{own:,.2f}".removesuffix(".00").translate(str.maketrans(",.", signs)) for own in numbers
    ]
    assert [read_number(cell, decimal_mark(cells)) for cell in cells] == numbers

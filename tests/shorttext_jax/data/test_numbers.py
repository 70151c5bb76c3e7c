import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shorttext_jax.data.numbers import ColumnReading, decimal_mark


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
        "$ (5.00)": -5,
        "(5,00) €": -5,
        "<5.00>": -5,
        "12.50-": -12.5,
        "1.012,50 -": -1012.5,
        "12,50- EUR": -12.5,
        "12,50 €-": -12.5,
        "12-": -12,
        "12.50+": 12.5,
        "12.50 DR": -12.5,
        "£12.50dr": -12.5,
        "USD 12.50 (Dr.)": -12.5,
        "Dr 12.50": -12.5,
        "12.50 CR": 12.5,
        "▲1,200.5": -1200.5,
        "1.5E+3": 1500,
        "15%": 15,
        "１２円": 12,
        "١٢٫٥": 12.5,
    }.items(),
)
def test_a_number_is_read_as_people_write_it(cell, number, mark):
    assert ColumnReading(True, mark).number(cell) == number


@pytest.mark.parametrize(
    "cell", ["", "n/a", "nan", "inf", "1e999", "31.12.2024", "3-4", "1,2,3", "18+", "<5"]
)
def test_other_cells_are_no_number(cell):
    assert math.isnan(ColumnReading(True).number(cell))


@pytest.mark.parametrize(
    ("positive", "negative"),
    [("", "-"), ("+", "-"), (" CR", " DR"), ("", " DR"), ("", " CR"), (" H", " S"), ("", "D")],
)
def test_the_mark_that_tells_amounts_apart_is_their_sign(positive, negative):
    cells = [f"{size}.50{mark}" for size in (12, 340) for mark in (positive, negative)]
    reading = ColumnReading.of([*cells, ""])
    assert [*map(reading.number, cells)] == [12.5, -12.5, 340.5, -340.5]


def test_a_unit_is_no_sign_and_two_units_do_not_compare():
    assert ColumnReading.of(["5", "6 h", "7 h"]).number("6 h") == 6
    assert math.isnan(ColumnReading.of(["500 g", "1 kg"]).number("500 g"))


def test_a_long_column_shows_marks_that_come_by_turns():
    assert ColumnReading.of(["1.00", "1.00 CR"] * 20_000).number("2.00 CR") == -2


def test_the_summary_says_how_each_column_was_read(load):
    content = "text,label,sum,shop\none,a,3.50,Oak\ntwo,b,4.50-,\n"
    assert load(content, feature_columns="sum,shop")[1].lines()[-2:] == [
        "Column 'sum': filled in 100.0% of the rows; read as numbers ('4.50-' is -4.5)",
        "Column 'shop': filled in 50.0% of the rows; read as categories or short texts",
    ]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,"]))
def test_the_column_decides_what_a_cell_leaves_open(cents, signs):
    numbers = [0.25, 1299, *(own / 100 for own in cents)]
    cells = [
        f"{own:,.2f}".removesuffix(".00").translate(str.maketrans(",.", signs)) for own in numbers
    ]
    assert [ColumnReading(True, decimal_mark(cells)).number(cell) for cell in cells] == numbers

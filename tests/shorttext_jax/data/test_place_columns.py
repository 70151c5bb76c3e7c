import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"text": [f"item {n}" for n in range(120)], "label": np.repeat(list("abc"), 40)}
)
PRICES = (np.repeat([10, 20, 30], 40) + RNG.normal(0, 6, 120)).round(2)
DAYS = pd.date_range("2024-01-01", periods=60).astype(str).repeat(2)


@pytest.mark.parametrize(
    ("table", "tells_place"),
    [
        (ROWS.assign(x=range(1000, 1120)), True),
        (ROWS.assign(x=range(120))[::-1], True),
        (ROWS.assign(x=range(120)).sample(frac=1, random_state=0), True),
        (ROWS.assign(x=RNG.integers(1, 90, 120).cumsum()), True),
        (ROWS.assign(x=[f"SKU-{n:05}" for n in range(120)]), True),
        (ROWS.assign(x=DAYS), True),
        (ROWS.assign(x=PRICES), False),
        (ROWS.assign(x=PRICES).sort_values("x"), False),
        (ROWS.assign(x=PRICES).sort_values(["label", "x"]), False),
        (ROWS.assign(x=np.repeat([1, 2, 3], 40)), False),
        (ROWS.assign(x=sorted(RNG.choice(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), 120))), False),
        (ROWS.assign(x=""), False),
    ],
)
def test_only_a_column_that_counts_the_rows_is_set_aside(load, table, tells_place):
    data, summary = load(table.to_csv(index=False), feature_columns="x")
    assert list(data.usable_columns) == ["x"] * (not tells_place)
    assert any("'x' gets no weight" in line for line in summary.lines()) == tells_place

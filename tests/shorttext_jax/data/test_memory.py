import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from shorttext_jax.data.memory import as_texts
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import InputError
from tests.in_memory import dataset_from_columns

COLUMNS = [list, tuple, np.array, pd.Series, pl.Series, pa.array, lambda v: pa.chunked_array([v])]


@pytest.mark.parametrize("column", COLUMNS)
def test_any_column_becomes_texts(column):
    assert as_texts(column(["007", None, "a\r\nb"]), "X") == ["007", "", "a\nb"]
    assert as_texts(column(["é", "NA"]), "X") == ["é", "NA"]
    assert as_texts(column([7.0, float("nan"), 1.5]), "ids") == ["7", "", "1.5"]


def test_mixed_and_nullable_columns():
    assert as_texts(pd.Series([1, "a", pd.NA, np.nan], index=[9, 8, 7, 6]), "X") == [
        "1",
        "a",
        "",
        "",
    ]
    assert as_texts(pd.Series([1, None], dtype="Int64"), "X") == ["1", ""]
    assert as_texts(pl.Series(["a", None], dtype=pl.Categorical), "X") == ["a", ""]
    assert as_texts([], "X") == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("one text", "X is a single string"),
        (None, "X must be a list"),
        ({"a", "b"}, "X must be a list"),
        (np.array([["a", "b"]]), r"shape is \(1, 2\)"),
        (["a", ["b"]], r"X\[1\] holds a list"),
    ],
)
def test_what_is_no_column_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        as_texts(values, "X")


def test_columns_give_the_dataset_of_a_file_without_test_rows(load, plain):
    texts = [f"text {row}" for row in range(40)]
    labels = [["a"], ["b"], ["b"], []] * 10
    lines = [
        f"{text},{text},{''.join(names)},A > B" for text, names in zip(texts, labels, strict=True)
    ]
    expected, _ = load("\n".join(["text,id,label,label_path", *lines]), test_share=0, split_seed=3)
    dataset, _ = dataset_from_columns(
        texts, labels, DataOptions(split_seed=3), ids=texts, taxonomy=["A > B"] * 40
    )
    assert plain(dataset) == plain(expected)
    assert np.bincount(dataset.split).tolist() == [27, 3, 0, 10]


def test_the_caller_may_declare_multi_label():
    assert dataset_from_columns(["x", "y"], [["a"], ["b"]], DataOptions(multi_label=True))[
        0
    ].multi_label


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(InputError, match="length of context is 1"):
        dataset_from_columns(["x", "y"], [["a"], ["b"]], DataOptions(), contexts=["z"])

import numpy as np
import pandas as pd
import pytest

from shorttext_jax import InputError
from shorttext_jax.data.class_list import read_classes
from shorttext_jax.data.dataset import Split
from shorttext_jax.data.options import DataOptions, Subset
from shorttext_jax.data.subset import take_subset
from shorttext_jax.data.tree import taxonomy
from tests.in_memory import dataset_from_columns

OPTIONS = DataOptions()
NAMES = ["card_arrival", "Refunds, returns", "007"]


def written(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    return str(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "card_arrival\nRefunds, returns\n007\n"),
        ("c.txt", "\ufeffcard_arrival \r\n\r\n Refunds, returns\r\n007\r\nCard_Arrival"),
        ("c.txt", "label\ncard_arrival\nRefunds, returns\n007\n"),
        ("c.csv", 'Label\ncard_arrival\n"Refunds, returns"\n007\n'),
        ("c.csv", "label;description\ncard_arrival;\nRefunds, returns;\n;\n007;\n"),
        ("c.json", '["card_arrival", "Refunds, returns", "007"]'),
    ],
)
def test_a_list_of_names_reads_alike_however_it_is_saved(tmp_path, name, content):
    found = read_classes(written(tmp_path, name, content), OPTIONS)
    assert found.descriptions == dict.fromkeys(NAMES, "")


def test_descriptions_and_paths(tmp_path):
    content = "label,description,label_path\na,One  thing,X > a\nY > b,,\nA,Another,\n"
    found = read_classes(written(tmp_path, "c.csv", content), OPTIONS)
    assert found.descriptions == {"a": "One thing Another", "Y > b": ""}
    assert taxonomy(["a", "Y > b"], [found.paths.get(name, ()) for name in ("a", "Y > b")]) == [
        ("X", "a"),
        ("Y", "b"),
    ]
    table = pd.DataFrame({"label": ["a", "b"], "description": ["One", None]})
    for source in (table, {"a": "One", "b": None}):
        assert read_classes(source, OPTIONS).descriptions == {"a": "One", "b": ""}
    assert list(read_classes(np.array([3, 10]), OPTIONS).descriptions) == ["3", "10"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("refunds\nlate\n", "no column 'label'"),
        ("label,description\na,One\n,Two\n", "has no name"),
        ("label,label_path\na,X > a\na,Y > a\n", "another path"),
        ("label,description\n", "lists no class"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_classes(written(tmp_path, "c.csv", content), OPTIONS)


def test_rows_take_the_listed_spelling_and_a_class_needs_no_row():
    texts, labels = ["one", "two", "three"], [["SPORT"], ["odd"], None]
    listed = read_classes(["Sport", "Food"], OPTIONS)
    data, summary = dataset_from_columns(texts, labels, OPTIONS, listed=listed)
    assert data.classes == ["Food", "Sport", "odd"]
    assert data.labels.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert any("'odd'" in warning and "not listed" in warning for warning in summary.warnings)


def test_labelled_rows_counts_validation_rows_and_spares_test_rows(rows):
    columns = {"split": list(rows.split), "listed": read_classes([*set(rows.label), "x"], OPTIONS)}
    data, _ = dataset_from_columns(
        list(rows.text), [[own] for own in rows.label], OPTIONS, **columns
    )
    few = take_subset(data, Subset(labelled_rows=20), OPTIONS)
    assert np.bincount(few.split).tolist() == [18, 2, 30, 100]
    assert few.labels[few.rows(Split.UNLABELLED)].nnz == 0
    assert few.classes == data.classes and "x" in few.classes

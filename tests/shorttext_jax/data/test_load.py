"""What the rows mean: labels, ids, splits, taxonomy and the summary."""

import json

import numpy as np
import pytest

from shorttext_jax.data import assemble
from shorttext_jax.data.dataset import Split
from shorttext_jax.data.load import load_dataset, load_labelled, load_query
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import InputError


def jsonl(*records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    ("content", "name", "separator"),
    [
        ("text,label\none,a | b|\ntwo,b\nthree,\n", "rows.csv", "|"),
        ('{"text": ["one", "two", "three"], "label": [["b", "a"], ["b"], null]}', "rows.json", ""),
    ],
)
def test_each_way_to_give_several_labels(content, name, separator, load, label_names):
    dataset, _ = load(content, name, label_separator=separator)
    assert dataset.multi_label
    assert dataset.texts == ["one", "two", "three"]
    assert label_names(dataset) == [["a", "b"], ["b"], []]
    assert dataset.split[2] == Split.UNLABELLED


def test_rows_of_one_id_are_merged_and_rows_without_are_not(load):
    dataset, summary = load(
        "id,text,label,context\n1,,a,x\n,two,b,\n 1 ,one,a,y\n1,one,a,x\n,two,b,\n"
    )
    assert (dataset.ids, dataset.texts) == (["1", "", ""], ["one", "two", "two"])
    assert (dataset.contexts, dataset.multi_label) == (["x\ny", "", ""], False)
    assert "merged by id from 5" in summary.lines()[0]


def test_an_accent_is_one_label_however_it_is_stored(load):
    assert load("text,label\n1,caf\u00e9\n2,cafe\u0301\n3,tea\n")[0].classes == ["café", "tea"]


def test_a_split_column_is_obeyed(load):
    parts = ["Train", "training ", "", "dev", "val", "Valid", "TEST", "unlabeled"]
    lines = [f"text {row},{'ab'[row % 2]},{part}" for row, part in enumerate(parts)]
    dataset, summary = load("\n".join(["text,label,split", *lines]))
    assert dataset.split.tolist() == [0, 0, 0, 1, 1, 1, 2, 3]
    assert dataset.labels[[7]].nnz == 0
    assert "1 row with no split" in summary.warnings[0]


def test_without_a_split_column_rows_are_drawn_from_the_seed(load):
    content = "text,label\n" + "".join(f"text {row},{row % 4}\n" for row in range(200))
    split = load(content)[0].split
    assert np.bincount(split).tolist() == [150, 20, 30]
    assert (load(content)[0].split == split).all()
    assert (load(content, split_seed=1)[0].split != split).any()


@pytest.mark.parametrize("label", ["a", "0 unseen", ["a", "b"], None])
def test_test_rows_change_nothing_that_training_sees(label, load, plain):
    training = [
        {"text": f"text {row}", "label": "ab"[row % 2], "label_path": "P > Q", "split": "train"}
        for row in range(30)
    ]

    def seen(**test_row):
        records = [{"text": "held out", "split": "test", **test_row}] * 40 + training
        dataset, _ = load(jsonl(*records), "rows.jsonl")
        return {**plain(dataset.for_training()), "split": dataset.split[40:].tolist()}

    changed = seen(label=label, context="a secret", label_path="X > Y")
    assert changed == seen(label="b")
    assert changed["split"].count(Split.VALIDATION) == 3


def test_the_context_of_an_unlabelled_test_row_stays_hidden(load):
    dataset, _ = load("text,label,context,split\n1,a,x,train\n2,b,,train\n3,,y,\n4,,z,test\n")
    assert dataset.for_training().contexts == ["x", "", "y", ""]


def test_a_class_takes_the_commonest_path_of_its_training_rows(load):
    rows = ["a,X>a,train", "a,Y > a,train", "a,Y>a,train", "b,,train", "b,Z > b,dev"]
    rows += ["c|d,W > d,train"]
    content = "text,label,label_path,split\n" + "".join(f"t,{row}\n" for row in rows)
    assert load(content, label_separator="|")[0].paths == [("Y", "a"), (), (), ("W", "d")]


def test_the_summary_counts_awkward_rows(load):
    dataset, summary = load(
        "text,label,context,split\nsame,a,x,train\n,a,,train\nthree,b,,train\nfour,a,,dev\n"
        "Same,a,,test\nsix,new,,test\nseven,,,\n"
    )
    assert (dataset.classes, dataset.unseen_classes) == (["a", "b"], ["new"])
    assert summary.lines() == [
        "Rows: 7 (3 training, 1 validation, 2 test, 1 unlabelled)",
        "Classes: 2; the largest, 'a', has 66.7% of the training rows",
        "Context: 33.3% of the training rows, 0.0% of the unlabelled rows",
    ]
    expected = ["empty in 1 row", "1 class: 'b'", "errors: 'new'"]
    assert all(part in warning for part, warning in zip(expected, summary.warnings, strict=True))


def test_an_optional_column_can_be_renamed_or_turned_off(load):
    content = "text,label,context,notes\none,a,x,y\ntwo,b,x,y\n"
    assert load(content, context_column="notes")[0].contexts == ["y", "y"]
    assert load(content, context_column="")[0].contexts is None
    assert load(content, text_column="context")[0].contexts is None
    with pytest.raises(InputError, match=r"no column 'note'.*'notes'.*--context_column"):
        load(content, context_column="note")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\none,a\ntwo,a\n", "only one class, 'a'"),
        ("text,label\none,\n", "no labelled rows"),
        ("text,label\n,a\n ,b\n", "no usable text"),
        ("text,label,split\none,a,test\n", "no labelled training rows"),
        ("text,label,split\none,a,train\ntwo,b,tset\n", "row 2: the split 'tset' is unknown"),
        ("id,text,label\n1,one,a\n1,two,b\n", "row 2: id '1' has the text 'two', but 'one'"),
        ("id,text,label,split\n1,one,a,train\n1,one,a,test\n", "id '1' is in train.*in test"),
    ],
)
def test_unusable_rows_are_refused(content, message, load):
    with pytest.raises(InputError, match=rf"rows\.csv.*{message}"):
        load(content)


def test_too_many_classes_are_refused(load, monkeypatch):
    monkeypatch.setattr(assemble, "MAX_CLASSES", 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        load("text,label\n" + "".join(f"t,{row}\n" for row in range(assemble.MAX_CLASSES + 1)))


def test_a_query_keeps_every_row_and_needs_only_the_text(save):
    path = save("new.csv", "id,text,split\n1,one,?\n1,two,?\n2,,?\n")
    query = load_query(path, DataOptions(context_column="absent"))
    assert (query.ids, query.texts, query.links) == (["1", "1", "2"], ["one", "two", ""], None)
    assert load_query(path, DataOptions(id_column="sku")).ids is None


def test_labelled_rows_are_merged_and_may_have_one_class(save):
    path = save("held.csv", "id,text,label\n1,one,a\n2,two,\n1,one,a\n,,\n")
    query, labels, warnings = load_labelled(path, DataOptions())
    assert (query.ids, labels) == (["1", "2"], [["a"], None])
    assert warnings == [f"Left out 1 blank row in {path}."]


@pytest.mark.parametrize(
    "setting",
    [
        {"format": "csv"},
        {"encoding": "latin-99"},
        {"encoding": "hex"},
        {"text_column": ""},
        {"label_column": "text"},
        {"edge_columns": "from"},
        {"interaction_columns": "a,a"},
        {"split_seed": -1},
        {"test_share": 0.9},
        {"validation_share": float("nan")},
    ],
)
def test_a_bad_option_is_refused_by_its_flag(setting):
    with pytest.raises(InputError, match=f"--{next(iter(setting))}"):
        DataOptions(**setting)


def test_a_public_product_graph_loads_whole(public_data):
    rows, edges = (str(public_data / "toys" / f"{name}.parquet") for name in ("rows", "edges"))
    dataset, _ = load_dataset(rows, DataOptions(), edges=edges)
    assert dataset.labels.shape == (11_527, 361)
    assert dataset.links.edges.nnz == 2 * 154_858
    assert all(dataset.paths)

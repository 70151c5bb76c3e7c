"""Labels as people and their tools write them."""

import json

import numpy as np
import pytest

from shorttext_jax.data.dataset import Split
from shorttext_jax.data.load import load_labelled
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import InputError


def csv_of(*labels):
    cells = ['"' + label.replace('"', '""') + '"' for label in labels]
    return "text,label\n" + "".join(f"text {row},{cell}\n" for row, cell in enumerate(cells))


def jsonl_of(*labels):
    rows = ({"text": f"text {row}", "label": label} for row, label in enumerate(labels))
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["SPORTS", "Sports", "sports", "Sports ", "x"], ["Sports"] * 4 + ["x"]),
        (["sci  fi", "Sci Fi", "Sci Fi", "x"], ["Sci Fi"] * 3 + ["x"]),
        (["1.0", "1", "1.00", "2.0"], ["1", "1", "1", "2.0"]),
        (["1.1", "1.10", "007", "7"], ["1.1", "1.10", "007", "7"]),
        (["1", "nan", "NaN", "2"], ["1", "", "", "2"]),
        (["nan", "roti"], ["nan", "roti"]),
        (["#N/A", "a", "b"], ["", "a", "b"]),
        (["[0, 10]", "(10, 20]", "[deleted]"], ["[0, 10]", "(10, 20]", "[deleted]"]),
        (["['a']", '["b"]', "[]"], ["a", "b", ""]),
        (["R", "D", "R&D", "x", "y"], ["R", "D", "R&D", "x", "y"]),
    ],
)
def test_each_class_has_its_commonest_spelling(written, expected, load, label_names):
    dataset, _ = load(csv_of(*written))
    assert ["".join(names) for names in label_names(dataset)] == expected
    assert not dataset.multi_label
    exact, _ = load(csv_of(*written), exact_labels=True)
    assert label_names(exact) == [[label.strip()] for label in written]


def test_the_summary_says_what_was_merged(load):
    assert "read 'A' as 'a'; --exact_labels" in load(csv_of("a", "a", "A", "b"))[1].lines()[-1]


def test_new_labels_take_a_models_spelling(save):
    path = save("held.csv", csv_of("1.0", "SPORT", "other", "Food", "food"))
    _, labels, _ = load_labelled(path, DataOptions(), ["1", "Food", "Sport", "food"])
    assert labels == [["1"], ["Sport"], ["other"], ["Food"], ["food"]]


SEVERAL = {
    "python.csv": csv_of("['a', 'b']", "['b']", "[]", ""),
    "numpy.csv": csv_of("['a' 'b']", "['b']", "[]", ""),
    "tuples.csv": csv_of("('a', 'b')", "('b',)", "()", ""),
    "json.csv": csv_of('["a", "b"]', "b", "[]", ""),
    "choices.csv": csv_of('{"choices": ["a", "b"]}', "b", '{"choices": []}', ""),
    "lists.jsonl": jsonl_of(["a", "b"], ["b"], [], None),
    "marks.jsonl": jsonl_of(*({"a": a, "b": b} for a, b in [(1, 1.0), (0, True), (0, 0)]), None),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_an_empty_list_is_none_of_the_classes_and_a_missing_one_is_unlabelled(
    name, load, label_names
):
    dataset, _ = load(SEVERAL[name], name)
    assert dataset.multi_label
    assert label_names(dataset) == [["a", "b"], ["b"], [], []]
    assert (dataset.split == Split.UNLABELLED).tolist() == [False, False, False, True]


@pytest.mark.parametrize("as_text", [False, True])
def test_lists_of_0_and_1_mark_classes_by_position(as_text, load, label_names):
    marks = [1, 0, 1], [0, 1, 0], [0, 0, 0]
    dataset, _ = load(csv_of(*map(str, marks))) if as_text else load(jsonl_of(*marks), "r.jsonl")
    assert label_names(dataset) == [["0", "2"], ["1"], []]
    assert Split.UNLABELLED not in dataset.split


def test_lists_of_one_label_are_single_labels_unless_declared(load):
    content = jsonl_of(["a"], ["b"], [])
    single, several = (load(content, "r.jsonl", multi_label=flag)[0] for flag in (False, True))
    assert (single.multi_label, single.split[2]) == (False, Split.UNLABELLED)
    assert (several.multi_label, several.split[2]) == (True, Split.TRAIN)


def test_label_columns(load, label_names):
    content = "text,a,b\none,1.0e+00,0\ntwo,,x\nthree,,\n"
    dataset, _ = load(content, label_columns="a,b")
    assert (label_names(dataset), dataset.multi_label) == ([["a"], ["b"], []], False)
    dataset, _ = load(content + "four,0,0\n", label_columns="a,b")
    assert dataset.multi_label
    assert np.flatnonzero(dataset.split == Split.UNLABELLED).tolist() == [2]
    with pytest.raises(InputError, match=r"data row 4 has '2' for 'b'. Write 1 or 0"):
        load(content + "four,0,2\n", label_columns="a,b")


def test_an_id_with_two_labels_is_ambiguous(load, label_names):
    content = "id,text,label\n1,one,a\n2,two,b\n1,one,\n1,one,A\n1,one,b\n"
    with pytest.raises(InputError, match=r"row 5: id '1' .*'b', but 'A' .*row 1 .*--multi_label"):
        load(content)
    assert label_names(load(content, multi_label=True)[0]) == [["A", "b"], ["b"]]


def test_published_data_keeps_an_ids_first_label(load, label_names):
    content = "product_id\tproduct_title\tproduct_category\n1\tone\ta\n2\ttwo\tb\n1\tone\tb\n"
    dataset, summary = load(content, "rows.tsv", format="amazon_reviews")
    assert (label_names(dataset), dataset.multi_label) == ([["a"], ["b"]], False)
    assert "kept the first label of 1 id" in summary.warnings[0]


@pytest.mark.parametrize("labels", [["a#b", "b#a", "a", "b"], ["a|b", "a", "b", "c", "d"]])
def test_labels_joined_by_a_sign_are_ambiguous(labels, load):
    sign = labels[0][1]
    with pytest.raises(InputError, match=rf"--label_separator='\{sign}'.*--exact_labels"):
        load(csv_of(*labels))
    assert load(csv_of(*labels), label_separator=sign)[0].multi_label


def test_a_multi_label_model_reads_its_own_output(save):
    options = DataOptions(multi_label=True)
    assert load_labelled(save("out.csv", csv_of("a|b", "b")), options, "ab")[1] == [
        ["a", "b"],
        ["b"],
    ]

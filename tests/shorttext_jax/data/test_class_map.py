import dataclasses

import numpy as np
import pandas as pd
import pytest

from shorttext_jax import InputError, InputWarning
from shorttext_jax.data.class_changes import mapped_rows
from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.corrections import EarlierCorrections
from shorttext_jax.data.dataset import Split
from shorttext_jax.data.label_sources import first_labels
from shorttext_jax.data.memory import table_of_columns
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.review_format import ReviewKey, labels_digest, text_digest
from shorttext_jax.data.source_column import Source
from shorttext_jax.runs.building import InMemory, read_inputs

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")
OPTIONS = DataOptions(validation_share=0, test_share=0)
TEXTS = ["one", "two", "three", "four", "five", "six", "seven", "eight"]


def read(labels, kept=(), options=OPTIONS, taxonomy=None, **inputs):
    """Labels that are joined by + are several, and "" is none."""
    rows = [label.split("+") if label else None for label in labels]
    table = table_of_columns(TEXTS[: len(rows)], rows, taxonomy=taxonomy)
    earlier = EarlierCorrections(kept) if kept else None
    return read_inputs(InMemory(table, **inputs), options, (), False, earlier)


def labels_of(data):
    names = data.classes + data.unseen_classes
    return ["+".join(names[column] for column in row) for row in data.labels.tolil().rows]


def review(*answers, after=0):
    """Each answer is a row's number, its label in the data, the label shown, and the one typed."""
    rows = []
    for row, in_data, shown, typed in answers:
        digests = (labels_digest([label] if label else None) for label in (shown, in_data))
        key = ReviewKey(after, "likely wrong", True, text_digest(TEXTS[row]), *digests)
        rows.append({"text": TEXTS[row], "label": typed, "review_key": str(key)})
    return pd.DataFrame(rows)


def test_a_map_renames_merges_and_retires_whatever_the_case(tmp_path):
    (tmp_path / "map.csv").write_text("From;To\nA;x\n\nb ;C\nd;\n")
    for source in (str(tmp_path / "map.csv"), {"a": "x", "B": "c", "d": None}):
        data = read(["a", "b", "c", "d", "x"], class_map=source).data
        assert (data.classes, labels_of(data)) == (["c", "x"], ["x", "c", "c", "", "x"])
        assert data.split[3] == Split.UNLABELLED
    assert read(["ab", "c"], class_map={"ab": "AB"}).data.classes == ["AB", "c"]
    exact = dataclasses.replace(OPTIONS, exact_labels=True)
    assert read(["a", "A", "b"], (), exact, class_map={"a": "b"}).data.classes == ["A", "b"]


def test_several_labels_lose_only_the_retired_one():
    data = read(["a+b", "a+d", "d", "c"], class_map={"a": "b", "d": ""}).data
    assert data.multi_label and labels_of(data) == ["b", "b", "", "c"]
    assert data.split.tolist() == [Split.TRAIN, Split.TRAIN, Split.UNLABELLED, Split.TRAIN]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("billing,login\nlogin,billing", "could mean either class. Give 'billing'"),
        ("billing,login\nlogin,access", "is to follow it"),
        ("billing,login\nlogin,", "'login' is retired"),
        ("billing,a\nBilling,b", "row 2.*cannot split"),
        (",billing", "no old label"),
        ("biling,payments\nlogin,access", "Did you mean 'billing'"),
        ("payments,money", "the classes are 'billing', 'login'"),
    ],
)
def test_an_unclear_map_is_refused_with_its_cause(tmp_path, lines, cause):
    (tmp_path / "map.csv").write_text(f"from,to\n{lines}\n")
    with pytest.raises(InputError, match=cause):
        read(["billing", "login"], class_map=str(tmp_path / "map.csv"))


def test_a_line_that_changes_nothing_is_named():
    with pytest.warns(InputWarning, match="changes 'weather', which no row"):
        read(["billing", "login"], class_map={"weather": "", "login": "access"})


def test_a_composed_map_does_what_its_parts_do_in_turn():
    rng, first_labels = np.random.default_rng(0), list("abcdef")
    for _ in range(20):
        whole, now = ClassMap(), dict(zip(first_labels, first_labels, strict=True))
        for step in range(4):
            old, other = rng.choice(sorted(set(now.values()) - {None}), 2, replace=False).tolist()
            new = [other, f"new {step}", None][rng.integers(3)]
            whole = whole.then(ClassMap.of({old: new}))
            now = {first: new if label == old else label for first, label in now.items()}
        assert {label: whole(label) for label in first_labels} == now
        assert all(whole(label) == label for label in now.values() if label)


def test_a_change_can_be_undone_but_an_old_name_is_reused_only_on_request():
    first = ClassMap.of({"a": "b", "gone": None})
    undone = first.then(ClassMap.of({"b": "a", "gone": "gone"}))
    assert [*map(undone, ["a", "b", "gone"])] == ["a", "a", "gone"]
    with pytest.raises(InputError, match="old files may still use"):
        first.then(ClassMap.of({"c": "a"}))
    assert [*map(first.then(ClassMap.of({"c": "a", "a": "a"})), "abc")] == ["a", "b", "a"]


def test_a_branch_follows_its_node():
    labels = ["A > x > 1", "A > y", "A > x", "B > x", "B > y", "C"]
    changes = {"a": "D > A", "A > y": "C", "B": "", "B > y": "B > y"}
    found = read(labels, class_map=changes)
    assert labels_of(found.data) == ["D > A > x > 1", "C", "", "", "B > y", "C"]
    assert found.data.partial_labels[2] == ("d", "a", "x")
    assert (
        read(labels, class_map=found.classes.class_map).classes.class_map == found.classes.class_map
    )
    split = read(["A", "A > x"], class_map={"A": "A > other"}).data
    assert labels_of(split) == ["A > other", "A > x"]


def test_paths_follow_and_a_class_that_others_join_keeps_its_own():
    labels, paths = ["a", "b", "b", "c"], ["X > a", "X > b", "X > b", "Y > c"]
    changes = {"a": "z", "b": "c"}
    data = read(labels, taxonomy=paths, class_map=changes).data
    later = mapped_rows(read(labels, taxonomy=paths).data, ClassMap.of(changes))
    assert data.paths == later.paths == [("Y", "c"), ("X", "z")]
    assert labels_of(data) == labels_of(later)


def test_a_list_and_its_synonyms_are_mapped_by_code_or_by_name():
    book = {"label": ["1", "2", "3", "4"], "name": ["Pans", "Pots", "Rakes", "Hoes"]}
    lists = {"classes": pd.DataFrame(book), "synonyms": {"Pots": ["stewpot"], "4": ["draw hoe"]}}
    found = read(["Pots", "3", "Rakes", "4"], class_map={"pots": "Pans", 3: 30, 4: None}, **lists)
    assert labels_of(found.data) == ["1", "30", "30", ""]
    assert found.data.names == {"1": "Pans", "30": "Rakes"}
    assert found.data.synonyms == {"1": ["Pots", "stewpot"]}
    with pytest.raises(InputError, match="To change its name, edit --classes"):
        read(["1"], class_map={"Pots": "Stewpots"}, **lists)


@pytest.mark.parametrize("labels", ["aabdc", "xxbdc"], ids=["old names", "renamed in the data"])
def test_old_corrections_and_first_labels_follow_the_map(labels):
    old = review((0, "a", "a", "b"), (1, "a", "a", "a"), (2, "b", "b", "d"), (3, "d", "d", "a"))
    kept = read("aabdc", corrections=old).corrections
    for given in ({"kept": kept}, {"corrections": old}, {"kept": kept, "corrections": old}):
        found = read(labels, class_map={"a": "x", "b": "c", "d": None}, **given)
        assert labels_of(found.data) == ["c", "x", "", "x", "c"]
        today = map(found.classes.aliases.of_correction, found.corrections)
        first = first_labels(found.data, list(today))
        assert labels_of(first.data)[:3] == ["x", "x", "c"]
        assert first.sources[3] == Source.CHOSEN  # Its first label is retired, so it cannot judge.
        assert not first.answered[1]


def test_a_review_after_a_map_overrules_one_before_it_and_outlasts_the_next_map():
    kept = read("abc", corrections=review((0, "a", "a", "b"))).corrections
    later = review((0, "a", "y", "c"), (1, "b", "y", "y"), after=1)
    found = read("abc", kept, corrections=later, class_map={"b": "y"})
    assert labels_of(found.data) == ["c", "y", "c"]
    class_map = found.classes.class_map.then(ClassMap.of({"y": "z", "c": "w"}))
    assert labels_of(read("abc", found.corrections, class_map=class_map).data) == ["w", "z", "w"]
    assert labels_of(read("abc", kept).data) == ["b", "b", "c"]


def test_a_label_that_was_mended_in_the_data_still_prevails_after_a_merge():
    kept = read("abcd", corrections=review((0, "a", "a", "d"))).corrections
    assert labels_of(read("bbcd", kept, class_map={"a": "c", "b": "c"}).data)[0] == "c"

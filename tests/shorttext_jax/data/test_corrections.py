import pandas as pd
import pytest

from shorttext_jax import InputError, InputWarning
from shorttext_jax.data.corrections import corrected
from shorttext_jax.data.formats import ROLES
from shorttext_jax.data.load import read_data
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.rows import merge_rows

ROWS = pd.DataFrame(
    {
        "id": ["007", "7", "c", "d"],
        "text": ["one", "two", "three", "four"],
        "label": ["a", "b", "", "a"],
    }
)


def labels_after(review, rows=ROWS, **options):
    options = DataOptions(**options)
    review = pd.DataFrame(review) if isinstance(review, dict) else review
    table = corrected(read_data(rows, options, ROLES), review, options).table
    return ["|".join(own or "-") for own in merge_rows(table, options, []).label_lists(False)]


def test_a_row_is_matched_by_its_id_or_else_by_its_text():
    review = {
        "id": ["007", "", "gone"],
        "text": ["edited", " THREE", "four"],
        "label": ["B ", "a", "b"],
    }
    assert labels_after(review) == ["b", "b", "a", "b"]


@pytest.mark.parametrize(
    ("review", "message"),
    [
        ({"id": ["x"], "text": ["five"], "label": ["a"]}, "row 1 matches no row"),
        ({"id": ["c"], "text": ["one"], "label": ["b"]}, "the text of another"),
        ({"text": ["one", "One"], "label": ["a", "b"]}, "Two answers differ.*row 2.*row 1"),
        ({"text": ["one"], "label": [["a", "b"]]}, "several labels"),
        ({"text": ["one"], "suggested_label": ["b"]}, "no column 'label'"),
    ],
)
def test_what_cannot_be_applied_is_an_error(review, message):
    with pytest.raises(InputError, match=message):
        labels_after(review)


def test_an_empty_label_changes_nothing_unless_a_doubted_one_was_cleared():
    review = {"text": ["one", "two"], "label": ["", ""], "reason": ["informative", "likely wrong"]}
    assert labels_after(review) == ["a", "-", "-", "a"]


@pytest.mark.parametrize(("label", "expected"), [("b", ["a", "b"]), ("a", ["a", "a"])])
def test_a_copy_that_is_left_alone_does_not_change_the_other(label, expected):
    rows = pd.DataFrame({"text": ["same", "same"], "label": ["a", "b"]})
    review = {"text": ["same"], "label": [label], "reason": "likely wrong", "suggested_label": "a"}
    assert labels_after(review, rows) == expected


def test_other_columns_tell_copies_of_a_text_apart():
    rows = pd.DataFrame(
        {"text": ["x", "x", "y"], "label": ["a", "a", "b"], "brand": ["p", "q", ""]}
    )
    review = {"text": ["x"], "label": ["b"], "brand": ["q"]}
    assert labels_after(review, rows, feature_columns="brand") == ["a", "b", "b"]


@pytest.mark.parametrize("text", ["one", "three"])
def test_two_tables_that_differ_are_an_error_that_names_both(text, tmp_path):
    for name, label in (("first", "a"), ("second", "b")):
        (tmp_path / f"{name}.csv").write_text(f"text,label\n{text},{label}\n")
    with pytest.raises(
        InputError, match=r"(?=.*first\.csv, data row 1)(?=.*second\.csv, data row 1)"
    ):
        labels_after(tmp_path / "*.csv")


def test_a_new_spelling_is_pointed_out():
    with pytest.warns(InputWarning, match="Took 'aa'"):
        labels_after({"text": ["one"], "label": ["aa"]})


def test_several_labels_a_row():
    rows = ROWS.assign(label=["a;b", "b", "", "a"])
    review = {"text": ["one", "three"], "label": ["a", "a;b"]}
    assert labels_after(review, rows, label_separator=";") == ["a", "b", "a|b", "a"]
    rows = ROWS.assign(label=[["a", "b"], ["b"], None, []])
    assert labels_after({"text": ["two"], "label": ["a|b"]}, rows) == ["a|b", "a|b", "-", "-"]


def test_a_review_with_no_keys_confirms_nothing_that_was_left_alone():
    reasons = ["likely wrong"] * 3 + ["informative"]
    review = {"text": ["one", "two", "four", "three"], "label": list("aaab"), "reason": reasons}
    options = DataOptions()
    found = corrected(read_data(ROWS, options, ROLES), pd.DataFrame(review), options)
    assert sorted(found.checked) == found.changed == [1, 2]


def test_the_end_of_a_path_names_its_class_unless_several_end_so():
    rows = ROWS.assign(label=["A > Tea", "A > Other", "", "B > Other"])
    assert labels_after({"text": ["three"], "label": ["tea"]}, rows)[2] == "A > Tea"
    with pytest.raises(InputError, match="may be 'A > Other', 'B > Other'"):
        labels_after({"text": ["three"], "label": ["Other"]}, rows)

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from shorttext_jax.data.dataset import Split
from shorttext_jax.data.splits import draw_split

seeded = settings(derandomize=True, database=None, deadline=None)


def test_each_class_keeps_its_shares():
    sizes = [1000, 200, 40, 20]
    classes = np.repeat(range(4), sizes)
    split = draw_split(sparse.csr_array(np.eye(4, dtype=bool)[classes]), 0.1, 0.15, seed=0)
    counts = [np.bincount(split[classes == index]) for index in range(4)]
    np.testing.assert_allclose(counts, np.outer(sizes, [0.75, 0.1, 0.15]), atol=1)


@seeded
@given(st.lists(st.integers(0, 7), min_size=1, max_size=20), st.integers(0, 9))
def test_a_validation_row_is_found_exactly_when_some_class_has_two_rows(classes, seed):
    split = draw_split(sparse.csr_array(np.eye(8, dtype=bool)[classes]), 0.1, 0.15, seed)
    assert (split == Split.VALIDATION).any() == (len(set(classes)) < len(classes))


@seeded
@given(st.lists(st.sets(st.integers(0, 7), min_size=1), min_size=1, max_size=20), st.integers(0, 9))
def test_every_class_keeps_a_training_row(rows, seed):
    labels = np.array([[index in row for index in range(8)] for row in rows])
    split = draw_split(sparse.csr_array(labels), 0.4, 0.5, seed)
    assert (labels[split == Split.TRAIN].any(axis=0) == labels.any(axis=0)).all()


@pytest.mark.parametrize("seed", range(3))
def test_equal_texts_stay_on_one_side(seed, load):
    spellings = "Text number {}", "text  NUMBER {}", " textnumber {} "
    lines = [f"{form.format(row)},{row % 4}" for form in spellings for row in range(200)]
    split = load("\n".join(["text,label", *lines]), split_seed=seed)[0].split.reshape(3, 200)
    assert (split == split[0]).all()
    assert np.bincount(split[0]).tolist() == [150, 20, 30]


def test_empty_texts_are_not_one_text_and_a_very_common_one_is_not_held_out(load):
    lines = [f"{text},{row % 2}" for row in range(50) for text in ("", "same", f"text {row}")]
    split = load("\n".join(["text,label", *lines]))[0].split.reshape(50, 3)
    assert [len(set(column)) for column in split.T] == [3, 1, 3]
    assert np.bincount(split.ravel()).tolist() == [113, 15, 22]


def test_a_class_is_not_called_lone_because_its_other_row_is_held_out(load):
    rows = [f"text {label} {copy},{label}" for label in "abcdefghij" for copy in "xy"]
    data, summary = load("\n".join(["text,label", *rows, "alone,k"]))
    assert (data.labels[data.rows(Split.TRAIN)].sum(axis=0) == 1).sum() > 1
    assert summary.warnings == ["Only one labelled row for 1 class: 'k'."]

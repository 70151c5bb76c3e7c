import numpy as np
import pytest

from shorttext_jax import InputError
from shorttext_jax.data.dataset import Split
from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions, Subset
from shorttext_jax.data.subset import take_subset


@pytest.fixture
def take(files):
    def run(path=files / "rows.csv", **flags):
        data, _ = load_dataset(str(path), DataOptions(), edges=str(files / "edges.csv"))
        return take_subset(data, Subset(**flags), DataOptions())

    return run


def labels(data):
    names = data.classes + data.unseen_classes
    return [[names[label] for label in row] for row in data.labels.tolil().rows]


def test_a_sample_is_pandas_and_keeps_each_rows_label_context_split_and_edges(take, rows, edges):
    data, expected = take(sample_rows=60), rows.sample(60, random_state=0)
    assert (data.ids, data.contexts) == (expected.id.tolist(), expected.context.tolist())
    assert labels(data) == [[label] for label in expected.label]
    assert [Split(part).name.lower() for part in data.split] == expected.split.tolist()
    inside = edges[edges.source.isin(data.ids) & edges.target.isin(data.ids)]
    found = {frozenset((data.ids[a], data.ids[b])) for a, b in np.argwhere(data.links.edges)}
    assert found == set(map(frozenset, inside[["source", "target"]].values))


def test_the_top_classes_are_the_largest_in_training(take, rows, tmp_path):
    changed = rows.drop([0, 3])  # two training rows of food
    changed.loc[changed.split == "test", "label"] = "food"
    changed.to_csv(tmp_path / "rows.csv", index=False)
    data = take(tmp_path / "rows.csv", top_classes=2)
    assert (data.classes, data.unseen_classes) == (["space", "sport"], [])
    assert data.ids == changed.id[changed.label != "food"].tolist()


def test_folds_test_every_row_once_and_keep_the_classes_shares(take):
    folds = [take(fold=f"{number}/5") for number in range(5)]
    assert sorted(np.concatenate([data.rows(Split.TEST) for data in folds])) == list(range(150))
    for data in folds:
        np.testing.assert_allclose(data.labels[data.rows(Split.TEST)].sum(axis=0), 10, atol=3)
        assert len(data.rows(Split.VALIDATION)) in (12, 13)
        parts = [set(data.query(data.rows(part)).texts) for part in Split]
        assert sum(map(len, parts)) == len(set(data.texts)) < 150


def test_rows_that_lose_their_labels_stay_as_nodes(take):
    whole, data = take(), take(labelled_share=1 / 3)
    assert np.bincount(data.split).tolist() == [33, 21, 30, 66]
    assert data.labels[data.rows(Split.UNLABELLED)].nnz == 0
    assert (data.texts, data.links.edges.nnz) == (whole.texts, whole.links.edges.nnz)


@pytest.mark.parametrize(
    "flags", [{"fold": "5/5"}, {"fold": "0/1"}, {"top_classes": 1}, {"sample_rows": 1}], ids=str
)
def test_what_leaves_nothing_to_learn_is_refused(take, flags):
    with pytest.raises(InputError, match=f"--{min(flags)}"):
        take(**flags)

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import shorttext_jax
from shorttext_jax import InputError
from shorttext_jax.data.dataset import Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tree import Level, own_path
from shorttext_jax.inference.nodes import NodeRecord, deepest, likeliest_nodes
from shorttext_jax.inference.precision import RISK
from tests.catalogue import SHELVES, catalogue, joined
from tests.in_memory import dataset_from_columns

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

OLD, NEW = catalogue(), catalogue(150, seed=1)
SMALL = {"encoder": "none", "embedding_size": 12}


def shelves(labels):
    return pd.Series(labels).str.partition(" > ")[0].to_numpy()


@pytest.fixture(scope="module", params=["pacs_plus", "gr_gcn_plus"])
def shop(request, tmp_path_factory):
    """The brand tells the class x. Between y and z, the model can only guess."""
    folder = tmp_path_factory.mktemp("shop")
    side = {"edges": joined(OLD)} if "gcn" in request.param else {}
    model = shorttext_jax.create(request.param, feature_columns="brand", **SMALL)
    model.fit(OLD, OLD.label, workdir=folder, **side)
    NEW.to_csv(folder / "new.csv", index=False)
    return folder


def dataset(labels, split=None, **options):
    texts = [f"text {row}" for row in range(len(labels))]
    options = DataOptions(validation_share=0, **options)
    return dataset_from_columns(texts, [[own] for own in labels], options, split=split)[0]


@pytest.mark.parametrize("label", [">50K", "a >= 3", "A >", "plain"])
def test_a_sign_alone_makes_no_path(label):
    assert own_path(label) == (label,)


def test_a_label_that_is_a_path_is_its_own_taxonomy_however_it_is_typed():
    data = dataset(["A > B > C", "A > B > C", "a>b>c", "a -> b -> D", "E"])
    assert data.classes == ["A > B > C", "E", "a -> b -> D"]
    assert data.taxonomy == [("A", "B", "C"), (), ("A", "B", "D")]


def test_an_inner_node_is_a_partial_label_and_never_a_held_out_rows():
    labels = ["A > B > C", "A > B > D", "a > b", "A", "A", "E", "E > F"]
    split = ["train"] * 4 + ["test", "train", "test"]
    data = dataset(labels, split)
    assert data.classes == ["A > B > C", "A > B > D", "E"]
    assert data.partial_labels == [(), (), ("a", "b"), ("a",), (), (), ()]
    assert data.rows(Split.UNLABELLED).tolist() == [2, 3, 4]
    assert "A" in dataset(labels, split, exact_labels=True).classes
    assert "A" in dataset(labels, split, multi_label=True).classes


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
def test_rows_labelled_as_far_as_an_inner_node_teach_that_much(name):
    """Only those rows have the words that the new rows are written in."""

    def coded(table):
        return table.assign(text=[" ".join(w[::-1] + "q" for w in t.split()) for t in table.text])

    rows = pd.concat([OLD[:120], coded(OLD[120:])])
    side, found = {"edges": joined(OLD[:120])} if "gcn" in name else {}, []
    for rest in (shelves(OLD.label[120:]), [None] * 240):
        model = shorttext_jax.create(name, **SMALL).fit(rows, [*OLD.label[:120], *rest], **side)
        assert list(model.classes_) == sorted(set(OLD.label))
        found.append(np.mean(shelves(model.predict(coded(NEW))) == shelves(NEW.label)))
    assert found[0] > 0.9 > 0.6 > found[1]


def test_a_row_gets_the_deepest_node_that_is_sure_enough(shop, launch):
    model = shorttext_jax.load(shop)
    rows = pd.concat([NEW, NEW[:1].assign(id="", text="!!!", brand="")])
    expected = []
    for own in pd.DataFrame(model.predict_proba(rows), columns=model.classes_).to_dict("records"):
        leaves = pd.Series(own)
        sure = [
            (s.idxmax(), s.max()) for s in (leaves, leaves.groupby(shelves(leaves.index)).sum())
        ]
        expected.append(next((own for own in sure if own[1] >= 0.8), (None, leaves.max())))
    labels, chances = map(list, zip(*expected, strict=True))
    assert list(model.predict(rows, threshold=0.8, back_off=True)) == labels
    assert {None, *SHELVES, f"{SHELVES[0]} > x"} <= set(labels)

    flags = f"--workdir={shop}", f"--data={shop}/new.csv", "--threshold=0.8", "--back_off"
    found = pd.read_csv(io.StringIO(launch("predict", *flags, "--output=-")[1]))
    assert found.label.fillna("").tolist() == [label or "" for label in labels[:-1]]
    np.testing.assert_allclose(found.probability, chances[:-1], atol=1e-6)
    answered = found.label.notna()
    right = [
        t.startswith(own) for t, own in zip(NEW.label[answered], found.label.dropna(), strict=True)
    ]
    figures = json.loads(launch("evaluate", *flags)[1])
    assert figures["coverage"] == pytest.approx(answered.mean(), abs=0.02)
    assert figures["precision"] == pytest.approx(np.mean(right), abs=0.02)


def test_backing_off_answers_more_rows_at_the_same_precision(shop):
    model = shorttext_jax.load(shop)
    plain, nodes = (model.predict(NEW, target_precision=0.9, back_off=own) for own in (False, True))
    assert pd.notna(plain).mean() < 0.6 < 0.9 < pd.notna(nodes).mean()
    assert np.mean([t.startswith(n) for t, n in zip(NEW.label, nodes, strict=True) if n]) >= 0.9


def test_metrics_and_the_report_give_accuracy_at_each_depth(shop):
    figures = json.loads((shop / "metrics.json").read_text())["validation"]
    found = pd.read_parquet(shop / "predictions.parquet")
    first = np.mean(shelves(found.label) == shelves(found.true_label))
    assert (figures["accuracy_at_depth_1"], figures["accuracy_at_depth_2"]) == (
        first,
        figures["accuracy"],
    )
    assert first > figures["accuracy"]
    assert f"{first:.1%}" in (shop / "report.html").read_text().partition('id="depths"')[2][:300]


def test_a_path_column_gives_the_tree_and_a_shared_root_is_no_answer(launch, tmp_path):
    rows = OLD.assign(label=OLD.label.str.replace(" > ", "_"), label_path="All > " + OLD.label)
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    run = f"--workdir={tmp_path}/run", f"--data={data}"
    assert launch("train", *run, "--encoder=none", "--feature_columns=brand")[0] == 0
    model = shorttext_jax.load(tmp_path / "run")
    found = set(
        model.predict(pd.concat([NEW, NEW.assign(text="", brand="")]), threshold=0.8, back_off=True)
    )
    assert {None, f"All > {SHELVES[0]}", f"All > {SHELVES[0]} > x"} <= found
    assert "All" not in found


def test_even_odds_give_no_answer_though_one_node_has_most_classes():
    classes = [f"A > {n}" for n in range(9)] + ["B > 0"]
    levels = Level.all_of(classes, list(map(own_path, classes)))
    assert deepest(likeliest_nodes(levels, np.zeros((1, 10)))[1], 0.5).tolist() == [-1]


@pytest.mark.parametrize("boldness", [1, 2])
def test_the_promise_on_precision_covers_inner_nodes(boldness):
    classes = [f"{a} > {b} > {c}" for a in "ABC" for b in "12" for c in "xy"]
    levels, rng = Level.all_of(classes, list(map(own_path, classes))), np.random.default_rng(0)

    def record(rows):
        logits = sum(1.5 * rng.normal(size=(rows, len(o.nodes)))[:, o.of_class] for o in levels)
        truth = (special.softmax(logits, axis=1).cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
        return NodeRecord.of(levels, boldness * logits, sparse.csr_array(np.eye(12)[truth]))

    world, reached = record(20_000), []
    for _ in range(100):
        try:
            depths = deepest(world.chances, record(400).threshold_for(0.85))
        except InputError:
            continue
        reached.append(world.correct[depths >= 0, depths[depths >= 0]].mean())
    assert len(reached) > 50
    assert np.sum(np.array(reached) < 0.85) <= 100 * RISK + 3


def test_backing_off_needs_a_tree_and_a_threshold(shop, trained):
    with pytest.raises(InputError, match="needs threshold or target_precision"):
        shorttext_jax.load(shop).predict(NEW, back_off=True)
    with pytest.raises(InputError, match="needs a tree"):
        shorttext_jax.load(trained("pacs_plus")).predict(NEW, threshold=0.5, back_off=True)

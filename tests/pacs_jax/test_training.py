"""What each of PACS's settings trains, and what it leaves alone."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from pacs_jax import PACS
from pacs_jax.config import PACSConfig
from pacs_jax.contexts import Contexts
from pacs_jax.objective import joint_loss
from pacs_jax.scorer import PACSScorer
from shorttext_jax.data.dataset import Split
from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions
from shorttext_jax.training import loop
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import InputError, InputWarning
from shorttext_jax.util.storage import to_parts
from tests.in_memory import dataset_from_columns


@pytest.fixture(scope="module")
def data(files):
    return load_dataset(str(files / "rows.csv"), DataOptions())[0].for_training()


@pytest.fixture
def stages(data, small, monkeypatch):
    """The tasks that a fit hands to the loop, and the parts of the model, without training."""

    def fit(data=data, **settings):
        tasks = []
        monkeypatch.setattr(loop, "train", lambda task, _: tasks.append(task) or task.params)
        scorer = PACSScorer.fit(PACSConfig(**small["pacs"] | settings), data, Workspace())
        return tasks, to_parts(scorer)

    return fit


def modules(params):
    return {"/".join(path.split("/")[: 2 if "coder" in path else 1]) for path in params}


def terms(task):
    rows = np.arange(15)
    batch = task.gather(rows, np.random.default_rng(0)) | {"row": rows, "mask": rows >= 0}
    return set(jax.eval_shape(task.loss, task.params, task.constants, batch, jax.random.key(0)))


@pytest.mark.parametrize(
    ("settings", "frozen"),
    [
        ({}, set()),
        ({"train_embedding": False}, {"embedding"}),
        ({"ablation": "no_bilstm"}, {"encoder/lstm", "decoder/lstm"}),
        ({"ablation": "no_self_attention"}, {"encoder/attention", "decoder/attention"}),
    ],
)
def test_frozen_weights_are_kept_from_the_optimiser(stages, settings, frozen):
    (task,), _ = stages(**settings)
    assert modules(task.constants) == frozen
    assert not modules(task.params) & frozen
    assert terms(task) == {"class", "context", "contrastive"}


def test_no_context_is_its_two_halves(stages):
    _, whole = stages()
    (task,), ablated = stages(ablation="no_context")
    _, no_decoder = stages(decoder=False)
    _, plain_vectors = stages(context_vectors=False)
    table = "params/embedding/embedding"
    assert terms(task) == {"class"}
    assert ablated.keys() == no_decoder.keys() < whole.keys() == plain_vectors.keys()
    np.testing.assert_array_equal(no_decoder[table], whole[table])
    np.testing.assert_array_equal(ablated[table], plain_vectors[table])
    assert not np.array_equal(ablated[table], whole[table])


def test_no_short_text_halves_the_heads_input(stages):
    kernel = "params/head/hidden/kernel"
    assert len(stages(ablation="no_short_text")[1][kernel]) * 2 == len(stages()[1][kernel])


def test_the_pipeline_trains_the_generator_and_then_only_the_head(stages):
    (generator, head), _ = stages(pipeline=True, generator_epochs=2)
    assert (terms(generator), generator.epochs) == ({"context", "contrastive"}, 2)
    assert modules(generator.constants) == {"head"}
    assert (terms(head), modules(head.params)) == ({"class"}, {"head"})


@pytest.mark.parametrize("loss", ["reverse_kl", "kl", "cross_entropy", "info_nce", "hinge"])
def test_each_context_loss_falls_in_joint_training(data, small, loss):
    workspace = Workspace()
    PACSScorer.fit(PACSConfig(**small["pacs"], context_loss=loss), data, workspace)
    first, *_, last = workspace.history
    assert last["context_loss"] < 0.97 * first["context_loss"]
    assert last["validation_accuracy"] > 0.9


def test_the_class_loss_reaches_encoder_and_decoder():
    network = PACS(4, 2, 3, embedding_size=4, hidden_size=4, dropout=0.0)
    rows = np.arange(2)
    batch = {"tokens": np.array([[0, 1], [2, 3]]), "labels": rows[:, None], "row": rows}
    batch |= {"weight": np.ones(2), "mask": rows >= 0}
    loss = joint_loss(network, PACSConfig(), multi_label=False)
    key = jax.random.key(0)
    params = flatten_dict(jax.jit(network.init)(key, batch["tokens"])["params"], sep="/")
    gradient = jax.jit(jax.grad(lambda params: loss(params, {}, batch, key)["class"].total))(params)
    untouched = modules(path for path, value in gradient.items() if not value.any())
    assert untouched == {"context_projection"}


def test_negatives_are_training_rows_of_another_class_with_a_context(data):
    rows = np.tile(data.rows(Split.TRAIN), 30)
    drawn = Contexts(data, PACSConfig()).of_another_class(rows, np.random.default_rng(0))
    assert set(drawn) == {row for row in rows if data.contexts[row]}
    assert not data.labels[rows].multiply(data.labels[drawn]).sum()


def test_there_is_no_negative_when_one_class_has_all_the_contexts():
    data, _ = dataset_from_columns(
        ["a", "b", "c"], [["x"], ["x"], ["y"]], DataOptions(), contexts=["p", "q", ""],
        split=["train", "validation", "train"],
    )  # fmt: skip
    drawn = Contexts(data, PACSConfig()).of_another_class(
        np.array([0, 2]), np.random.default_rng(0)
    )
    assert drawn.tolist() == [-1, 0]


def test_a_missing_negative_is_empty_though_the_last_row_has_a_context():
    data, _ = dataset_from_columns(
        ["a", "b", "c"], [["y"], ["x"], ["x"]], DataOptions(), contexts=["", "", "p q"],
        split=["train", "validation", "train"],
    )  # fmt: skip
    contexts = Contexts(data, PACSConfig(context_loss="hinge", context_negatives=1))
    batch = contexts.gather(np.array([0, 2]), np.random.default_rng(0))
    assert batch["other_class"].tolist() == batch["negatives"].tolist() == [[[0, 1]], [[-1, -1]]]


def test_without_contexts_pacs_says_so_and_the_pipeline_is_refused(stages, files):
    bare = load_dataset(str(files / "rows.csv"), DataOptions(context_column=""))[0]
    with pytest.warns(InputWarning, match="No training row has a context"):
        (task,), _ = stages(bare)
    assert terms(task) == {"class"}
    with pytest.raises(InputError, match="--pipeline needs contexts"):
        PACSConfig(pipeline=True).check(bare)


def test_a_large_embedding_is_trained_as_a_small_one_is(fit, rows, monkeypatch):
    dense = fit("pacs").predict_proba(rows.text)
    monkeypatch.setattr("shorttext_jax.training.lazy_adam._LEAST_ROWS", 1)
    np.testing.assert_allclose(fit("pacs").predict_proba(rows.text), dense, atol=1e-3)

import jax
import numpy as np
import pytest
from scipy import sparse

from gcn_jax import mini_batches
from gcn_jax.config import GRGCNConfig
from gcn_jax.training import network_task
from shorttext_jax.data.dataset import Dataset, Split

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


def test_sampled_edges_weigh_on_average_what_all_of_them_do():
    rng = np.random.default_rng(0)
    matrix = (rng.random((3, 100)) * (np.arange(100) < [[5], [32], [100]])).astype(np.float32)
    nodes = np.tile([0, 1, 2], 4000)
    senders, weights = mini_batches.sample_edges(sparse.csr_array(matrix), nodes, rng)
    total = np.zeros_like(matrix, float)
    np.add.at(total, (nodes[:, None], senders), weights / 4000)
    np.testing.assert_allclose(total[:2], matrix[:2], atol=1e-4)
    np.testing.assert_allclose(total[2], matrix[2], rtol=0.1)


def test_with_every_edge_the_batches_add_up_to_the_full_loss():
    rng = np.random.default_rng(0)
    upper = np.triu(rng.random((20, 20)) < 0.3, k=1).astype(np.float32)
    labels = sparse.csr_array(np.eye(3, dtype=bool)[np.arange(20) % 3])
    data = Dataset([""] * 20, labels, list("abc"), [], np.full(20, Split.TRAIN, np.int8), False)
    inputs = data, sparse.csr_array(upper + upper.T), rng.normal(size=(20, 4)).astype(np.float32)
    settings = {"dropout": 0.0, "label_threshold": -1.0, "hidden_size": 5}
    full, mini = (network_task(GRGCNConfig(**settings, batch_size=n), *inputs) for n in (0, 8))
    params = jax.tree.map(lambda own: rng.normal(size=own.shape).astype(np.float32), full.params)

    def terms(task, rows, real):
        batch = task.gather(rows, rng) | {"row": rows, "mask": np.arange(len(rows)) < real}
        inputs = jax.device_put((params, task.constants, batch))
        return task.loss(*inputs, jax.random.key(0))

    parts = [
        terms(mini, np.arange(start, start + 8) % 20, min(20 - start, 8)) for start in (0, 8, 16)
    ]
    for name, (total, rows) in terms(full, np.arange(20), 20).items():
        assert sum(float(part[name].total) for part in parts) / 20 == pytest.approx(
            float(total / rows), rel=1e-4
        )


def test_mini_batches_learn_from_whitened_features_and_only_large_graphs_take_them(fit, rows):
    model = fit("gr_gcn", settings={"batch_size": 16, "epochs": 1})
    assert model.metrics_["test"]["accuracy"] > 0.9
    features = model._model.scorer.vectors.embed(list(rows.text))
    np.testing.assert_allclose(features.T @ features / len(rows), np.eye(12), atol=0.1)
    config = GRGCNConfig()
    assert [(config.mini_batch(n), config.whitens(n)) for n in (50_000, 50_001)] == [
        (None, False),
        (512, True),
    ]

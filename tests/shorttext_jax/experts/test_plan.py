"""The plan, and the parts of the stack that are written in NumPy, each against another form."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from pacs_jax.plus.config import PACSPlusConfig
from pacs_jax.plus.stack import PACSPlus
from pacs_jax.plus.word_network import WordNetwork
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.experts.blend import fit_weights
from shorttext_jax.experts.expert import Examples
from shorttext_jax.experts.kernel import EncoderKernel
from shorttext_jax.experts.network import vector_logits
from shorttext_jax.experts.plan import make_plan
from shorttext_jax.experts.ranker import Ranker
from shorttext_jax.experts.ranker_training import RankerNetwork
from shorttext_jax.experts.shortlist import Shortlist
from shorttext_jax.layers.context_network import ContextNetwork
from shorttext_jax.text.vocabulary import Ragged
from shorttext_jax.util.vectors import unit_length


def one_hot(labels, classes):
    return sparse.csr_array(sparse.eye_array(classes, dtype=bool, format="csr")[labels])


@pytest.mark.parametrize("rows", [40, 4000, 10_000, 12_001, 60_000])
@pytest.mark.parametrize("classes", [4, 1000, 5000])
def test_every_size_has_one_expert_that_learns_from_the_encoder(rows, classes):
    labels, names = one_hot(np.arange(rows) % classes, classes), list(map(str, range(classes)))
    data = Dataset([""] * rows, labels, names, [], np.zeros(rows, np.int8), False)
    plan = make_plan(PACSPlusConfig(), data.for_training(), PACSPlus.expert_classes)
    learners = {"kernel", "encoder_network", "near_vectors"} & set(plan.experts)
    assert (learners == {"near_vectors"}) == (classes > 1000) == bool(plan.shortlist)
    if plan.shortlist:
        return
    assert ("kernel" in plan.experts) == (rows <= 12_000) != ("encoder_network" in plan.experts)
    if "kernel" in plan.experts:
        assert min(plan.kernel_anchors, rows + classes) * classes <= 10_000_000


@pytest.fixture
def examples():
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    vectors = unit_length(rng.normal(size=(90, 8)) + 2 * np.eye(8)[labels]).astype(np.float32)
    weights = rng.uniform(0.5, 2, 90).astype(np.float32)
    return Examples(vectors, one_hot(labels, 3).astype(np.float32), weights)


def whitened(examples, new):
    """Both sets of vectors, whitened by a Cholesky factor where the kernel takes eigenvectors."""
    vectors, labels = examples.vectors, examples.labels.toarray()
    residuals = vectors - (labels.T @ vectors / labels.sum(axis=0)[:, None])[labels.argmax(axis=1)]
    share, scatter = 0.3 * 90 / 98, residuals.T @ residuals
    covariance = share * scatter + (1 - share) * np.trace(scatter) / 8 * np.eye(8)
    root = np.linalg.cholesky(np.linalg.inv(covariance))
    return (unit_length((each - vectors.mean(axis=0)) @ root) for each in (vectors, new))


def test_the_kernel_is_scikit_learns_kernel_ridge(examples):
    old, new = whitened(examples, queries := examples.vectors[:9, ::-1])
    # For unit vectors, exp(cosine − 1) is the Gaussian kernel at γ = ½.
    peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5)
    expected = peer.fit(old, examples.labels.toarray(), examples.weights).predict(new)
    found = EncoderKernel.solve(examples, {"fit": 0.1}).of_vectors(queries)["fit"]
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_with_fewer_anchors_it_is_ridge_on_nystroems_features(examples):
    old, new = whitened(examples, queries := examples.vectors[:9, ::-1])
    features = Nystroem(gamma=0.5, n_components=20, random_state=0).fit(old)
    peer = Ridge(alpha=0.1, fit_intercept=False)
    peer.fit(features.transform(old), examples.labels.toarray(), examples.weights)
    kernel = EncoderKernel.solve(examples, {"fit": 0.1}, features.component_indices_)
    expected = peer.predict(features.transform(new))
    np.testing.assert_allclose(kernel.of_vectors(queries)["fit"], expected, atol=5e-3)


def test_the_weights_are_the_mode_of_their_posterior():
    rng = np.random.default_rng(0)
    scores, labels = rng.normal(size=(3, 30, 4)).astype(np.float32), rng.integers(4, size=30)
    prior, deviations = np.array([2.0, 1.0, 0.5]), np.array([0.3, 0.2, 1.0])
    precision = np.linalg.inv(np.diag(deviations**2) + 0.4**2 * np.outer(prior, prior))

    def loss(weights):
        logs = special.log_softmax(np.tensordot(weights, scores, axes=1), axis=1)
        return (weights - prior) @ precision @ (weights - prior) / 2 - logs[range(30), labels].sum()

    found = fit_weights(scores, one_hot(labels, 4), False, prior, deviations, scale_deviation=0.4)
    np.testing.assert_allclose(found, optimize.minimize(loss, prior).x, atol=0.01)


def randomised(params):
    """Some layers start at zero, which would hide a difference."""
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), params)


def test_numpy_runs_the_networks_as_flax_does():
    rng, network = np.random.default_rng(0), ContextNetwork(3, 8, 0.0)
    table = rng.normal(size=(20, 6)).astype(np.float32)
    tokens = Ragged(rng.integers(20, size=12).astype(np.int32), np.array([0, 5, 5, 6, 12]))
    vectors, rows = unit_length(rng.normal(size=(4, 16))).astype(np.float32), np.arange(4)
    for inputs, in_numpy in (
        (vectors, lambda params: vector_logits(params, vectors)),
        (
            tokens.padded(rows, 8),
            lambda params: WordNetwork(PACSPlusConfig(), params).logits(table, tokens, rows),
        ),
    ):
        params = randomised(network.init(jax.random.key(0), inputs, table)["params"])
        expected = network.apply({"params": params}, inputs, table).logits
        np.testing.assert_allclose(in_numpy(params), expected, atol=1e-4)


def test_numpy_runs_the_ranker_as_flax_does():
    priors, *signals = np.random.default_rng(0).normal(size=(4, 5, 6)).astype(np.float32)
    shortlist, network = Shortlist.of(priors, priors, signals, 3), RankerNetwork(8, 0.0)
    inputs = shortlist.evidence, shortlist.priors
    params = randomised(network.init(jax.random.key(0), *inputs)["params"])
    ranker = Ranker(list("abc"), np.zeros(3, np.float32), np.ones(3, np.float32), {})
    found = dataclasses.replace(ranker, params=params).rank(shortlist)
    np.testing.assert_allclose(found, network.apply({"params": params}, *inputs), atol=1e-4)

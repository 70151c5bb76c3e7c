"""Labelling the unlabelled rows, with all that is known of them: text, context and graph."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int
from scipy import sparse, special

from shorttext_jax.experts.expert import Examples, Fold, Scores, agree
from shorttext_jax.experts.inner_nodes import allowed_classes
from shorttext_jax.experts.kernel import EncoderKernel
from shorttext_jax.experts.neighbours import nearest
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.balancing import balanced, without_noise
from shorttext_jax.util.ranks import ranks_in_class
from shorttext_jax.util.sparse_rows import from_columns
from shorttext_jax.util.vectors import unit_length

PENALTY = {"close": 0.1}

_CONTEXT_CHARACTERS, _SAMPLE_CONTEXTS = 300, 128
_SUREST = (0.6, 0.9)  # The share of each class's rows that the teacher learns from, by round.
_SHARPNESS = 20.0  # This turns cosines into logits.
_NEIGHBOURS, _SPREAD, _HOPS = 10, 0.6, 8
_EDGE_SHARE = 0.7  # Of what a row with edges hears from other rows, this much comes along them.
_ROW_WEIGHT = 0.3  # A labelled row weighs 1.
_LEAST_SHARE = 0.02  # A class with less of a row's probability gets none of the row.


class Pool(NamedTuple):
    """The unlabelled rows, read in the ways that need no label. All folds share one."""

    rows: Int[np.ndarray, " pool"]
    views: list[Vectors]  # The texts' vectors and then, if they are of use, the contexts'.
    neighbours: sparse.csr_array  # How much of its belief each row takes from each other row.

    @classmethod
    def of(cls, fold: Fold) -> Self:
        rows = fold.pool(fold.plan.unlabelled_rows)
        views = [fold.features.keep(fold.data.query(rows).texts)]
        if _contexts_are_of_use(fold, rows, views[0]):
            views.append(fold.features.keep(_contexts(fold, rows)))
        return cls(rows, views, nearest_neighbours(unit_length(sum(views[1:], views[0]))))


def teach(fold: Fold, pool: Pool, adjacency: sparse.csr_array | None) -> Scores:
    """Returns the probabilities of the pool's rows.

    The texts and the contexts each have a classifier, and their scores are averaged. Their
    mistakes differ, so this labels better than one classifier that reads both together.
    """
    labelled = [fold.examples(fold.rows.vectors)]
    if len(pool.views) > 1:
        contexts = fold.features.keep(_contexts(fold, fold.training) + fold.names)
        labelled.append(labelled[0]._replace(vectors=contexts[fold.useful(fold.rows.vectors)]))
    views = list(zip(labelled, pool.views, strict=True))

    shares = labelled[0].weights @ labelled[0].labels + 1e-3
    if (has_rows := fold.data.labels[fold.training].sum(axis=0) > 0).any():
        shares[~has_rows] = np.median(shares[has_rows])
    shares = without_noise(shares)
    among, from_labels = _transitions(fold, pool, adjacency)
    allowed = allowed_classes(fold.data, pool.rows)

    def beliefs_from(scores: Scores) -> Scores:
        beliefs = special.softmax(np.where(allowed, _SHARPNESS * scores, -np.inf), axis=1)
        return balanced(allowed * propagated(beliefs, among, from_labels), shares / shares.sum())

    first = [EncoderKernel.solve(known, PENALTY).of_vectors(vectors) for known, vectors in views]
    start = np.mean([scores for evidence in first for scores in evidence.values()], axis=0)
    beliefs = beliefs_from(start)
    for share in _SUREST:
        kept, cosines = surest(beliefs, share), []
        for known, vectors in views:
            examples = known.joined(pseudo_labelled(vectors[kept], beliefs[kept]))
            cosines.append(EncoderKernel.solve(examples, {}).of_vectors(vectors)["cosine"])
        # The first scores stay in, so that a class cannot drift away from its labelled rows.
        beliefs = beliefs_from((start + np.mean(cosines, axis=0)) / 2)
    return beliefs


def pseudo_labelled(vectors: Vectors, beliefs: Scores) -> Examples:
    """Returns examples whose labels are the beliefs, sharpened and without their long tails."""
    sharper = _summing_to_one(beliefs**2)
    sharper *= (sharper >= _LEAST_SHARE) | (sharper == sharper.max(axis=1, keepdims=True))
    labels = sparse.csr_array(_summing_to_one(sharper), dtype=np.float32)
    return Examples(vectors, labels, np.full(len(vectors), _ROW_WEIGHT, np.float32))


def propagated(beliefs: Scores, among: sparse.csr_array, from_labels: Scores) -> Scores:
    """Returns label propagation with restarts. A row with no neighbour keeps its beliefs."""
    spread, restart = beliefs, (1 - _SPREAD) * beliefs + _SPREAD * from_labels
    for _ in range(_HOPS):
        spread = restart + _SPREAD * (among @ spread)
    return _summing_to_one(spread)


def surest(beliefs: Scores, share: float) -> Int[np.ndarray, " surest"]:
    """Returns the surest `share` of the rows of each class."""
    labels = beliefs.argmax(axis=1)
    ranks = ranks_in_class(labels, -beliefs.max(axis=1))
    return np.flatnonzero(ranks < share * np.bincount(labels)[labels])


def nearest_neighbours(vectors: Vectors) -> sparse.csr_array:
    """Returns rows × rows, with the cubed cosines of near rows scaled to sum to 1 in each row."""
    found = nearest(unit_length(vectors - vectors.mean(axis=0)), _NEIGHBOURS)
    near = from_columns(found.rows, found.cosines.clip(min=0) ** 3, len(vectors))
    return _summing_to_one(near + near.T)


def _contexts(fold: Fold, rows: np.ndarray) -> list[str]:
    """Returns the start of each row's context, or its text if it has no context."""
    contexts, texts = fold.data.contexts or [], fold.data.texts
    return [contexts[row][:_CONTEXT_CHARACTERS].strip() or texts[row] for row in rows]


def _contexts_are_of_use(fold: Fold, rows: np.ndarray, vectors: Vectors) -> bool:
    """Returns whether a sample of the rows' contexts are nearer to their texts than to others."""
    if not (contexts := fold.data.contexts):
        return False
    having = np.flatnonzero([bool(contexts[row].strip()) for row in rows])
    if not len(sample := having[:: len(having) // _SAMPLE_CONTEXTS + 1]):
        return False
    of_contexts = fold.features.keep(_contexts(fold, rows[sample]))
    return agree(vectors[sample], of_contexts, np.arange(len(sample)))


def _transitions(
    fold: Fold, pool: Pool, adjacency: sparse.csr_array | None
) -> tuple[sparse.csr_array, Scores]:
    """Returns what each row hears from the pool's rows, and from labelled rows along its edges."""
    count = len(pool.rows)
    if adjacency is None:
        return pool.neighbours, np.zeros((count, len(fold.data.classes)), np.float32)
    edges = _summing_to_one(adjacency[pool.rows][:, np.concatenate([pool.rows, fold.training])])
    near = pool.neighbours.copy()
    near.resize(edges.shape)
    both = _summing_to_one((1 - _EDGE_SHARE) * near + _EDGE_SHARE * edges)
    labels = fold.data.labels[fold.training].astype(np.float32)
    return both[:, :count], (both[:, count:] @ labels).toarray()


def _summing_to_one(matrix: np.ndarray | sparse.csr_array) -> np.ndarray | sparse.csr_array:
    """Returns a dense or sparse matrix with each row divided by its sum. Empty rows stay empty."""
    sums = matrix.sum(axis=1)
    return sparse.diags_array(1 / np.where(sums > 0, sums, 1)) @ matrix

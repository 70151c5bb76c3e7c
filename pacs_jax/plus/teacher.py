"""Labelling the unlabelled rows, with all that is known of them: text, context and graph."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse, special
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from shorttext_jax.experts.expert import Fold, Scores, agree
from shorttext_jax.experts.inner_nodes import allowed_classes
from shorttext_jax.experts.kernel import EncoderKernel, Examples, examples
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.vectors import unit_length

PENALTY = {"close": 0.1}

_CONTEXT_CHARACTERS, _SAMPLE_CONTEXTS = 300, 128
_SUREST = (0.6, 0.9)  # the share of each class's rows that is learnt from, round by round
_SHARPNESS = 20.0  # turns cosines into logits
_NEIGHBOURS, _SPREAD, _HOPS = 10, 0.6, 8
_EDGE_SHARE = 0.7  # of what a row with edges hears from other rows
_BALANCING_STEPS = 10
_BALANCE = 0.9  # below 1, the shares may differ from the labelled rows'
_ROW_WEIGHT = 0.3  # beside a labelled row's
_LEAST_SHARE = 0.02  # of a row, that a class keeps


def teach(
    fold: Fold, pool: Int[np.ndarray, " pool"], adjacency: sparse.csr_array | None
) -> tuple[Scores, Int[np.ndarray, " surest"]]:
    """Each of the `pool`'s rows' probabilities, and the places of those to learn from."""
    own, vectors = _with_contexts(fold, pool)
    labelled = examples(fold, own)
    among, from_labels = _transitions(fold, pool, vectors, adjacency)
    shares = labelled.weights @ labelled.labels + 1e-3
    if (has_rows := fold.data.labels[fold.training].sum(axis=0) > 0).any():
        shares[~has_rows] = np.median(shares[has_rows])
    allowed = allowed_classes(fold.data, pool)
    first = EncoderKernel.solve(labelled, PENALTY).of_vectors(vectors)
    scores = start = (first["close"] + first["cosine"]) / 2
    for number, share in enumerate(_SUREST, 1):
        beliefs = special.softmax(np.where(allowed, _SHARPNESS * scores, -np.inf), axis=1)
        beliefs = balanced(allowed * propagated(beliefs, among, from_labels), shares / shares.sum())
        kept = surest(beliefs, share)
        if number < len(_SUREST):
            taught = labelled.joined(pseudo_labelled(vectors[kept], beliefs[kept]))
            # The first scores stay in, so that a class cannot drift away from its labelled rows.
            scores = (start + EncoderKernel.solve(taught, {}).of_vectors(vectors)["cosine"]) / 2
    return beliefs, kept


def pseudo_labelled(vectors: Vectors, beliefs: Scores) -> Examples:
    sharper = normalize(beliefs**2, "l1")
    sharper *= (sharper >= _LEAST_SHARE) | (sharper == sharper.max(axis=1, keepdims=True))
    labels = sparse.csr_array(normalize(sharper, "l1"), dtype=np.float32)
    return Examples(vectors, labels, np.full(len(vectors), _ROW_WEIGHT, np.float32))


def propagated(beliefs: Scores, among: sparse.csr_array, from_labels: Scores) -> Scores:
    """Label propagation with restarts. A row with no neighbour keeps its beliefs."""
    spread = beliefs
    for _ in range(_HOPS):
        spread = (1 - _SPREAD) * beliefs + _SPREAD * (among @ spread + from_labels)
    return normalize(spread, "l1")


def balanced(beliefs: Scores, shares: Float[np.ndarray, " classes"]) -> Scores:
    """Sinkhorn's scaling towards those shares, so that large classes do not swallow small ones."""
    factors = np.ones(len(shares))
    for _ in range(_BALANCING_STEPS):
        found = factors * ((1 / (beliefs @ factors)) @ beliefs) / len(beliefs)
        factors = (factors * shares / np.maximum(found, 1e-12)) ** _BALANCE
    return normalize(beliefs * factors, "l1").astype(np.float32)


def surest(beliefs: Scores, share: float) -> Int[np.ndarray, " surest"]:
    """That share of the rows of each class."""
    labels = beliefs.argmax(axis=1)
    order, sizes = np.lexsort((-beliefs.max(axis=1), labels)), np.bincount(labels)
    ranks = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[labels[order]]
    return np.sort(order[ranks < share * sizes[labels[order]]])


def _with_contexts(
    fold: Fold, pool: np.ndarray
) -> tuple[Float[np.ndarray, "examples width"], Float[np.ndarray, "pool width"]]:
    """The vectors of the fold's rows and of the pool's, each read together with its context.

    Contexts that are no nearer to their own texts than to others are passed over.
    """
    data, features, workspace = fold.data, fold.features, fold.workspace
    plain = features.remember(data.query(pool).texts, workspace, "unlabelled_vectors")
    contexts = [own[:_CONTEXT_CHARACTERS].strip() for own in data.contexts or ()]
    having = np.flatnonzero([bool(contexts[row]) for row in pool] if contexts else [])
    sample = having[:: len(having) // _SAMPLE_CONTEXTS + 1]
    if not len(sample) or not agree(
        plain[sample],
        features.remember([contexts[row] for row in pool[sample]], workspace),
        np.arange(len(sample)),
    ):
        return fold.rows.vectors, plain

    def joined(rows: np.ndarray) -> list[str]:
        return [" ".join(filter(None, (data.texts[row], contexts[row]))) for row in rows]

    return (
        features.remember(joined(fold.training) + fold.names, workspace),
        features.remember(joined(pool), workspace, "context_vectors"),
    )


def _transitions(
    fold: Fold, pool: np.ndarray, vectors: Vectors, adjacency: sparse.csr_array | None
) -> tuple[sparse.csr_array, Scores]:
    """What each row hears from the pool's other rows, and from labelled rows along its edges."""
    centred = unit_length(vectors - vectors.mean(axis=0))
    near = sparse.csr_array(kneighbors_graph(centred, _NEIGHBOURS, mode="distance"))
    near.data = np.maximum(1 - near.data**2 / 2, 0) ** 3  # the cosine, cubed
    near = normalize(near + near.T, "l1")
    if adjacency is None:
        return sparse.csr_array(near), np.zeros((len(pool), len(fold.data.classes)))
    edges = normalize(adjacency[pool][:, np.concatenate([pool, fold.training])], "l1")
    near.resize(edges.shape)
    both = sparse.csr_array(normalize((1 - _EDGE_SHARE) * near + _EDGE_SHARE * edges, "l1"))
    labels = fold.data.labels[fold.training].astype(np.float32)
    return both[:, : len(pool)], (both[:, len(pool) :] @ labels).toarray()

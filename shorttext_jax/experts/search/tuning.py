"""Fine-tuning the encoder on a long list of classes, against the wrong classes of shortlists."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.experts.contrastive import LEAST_STEPS, BatchReader, trained_layers, tuning_task
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.fine_tuning import encoder_optimizer
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.near_ngrams import NearNgrams
from shorttext_jax.experts.shortlist import merged
from shorttext_jax.training.task import Batch, Params, Task
from shorttext_jax.util.ranks import ranks_in_class
from shorttext_jax.util.vectors import unit_length

_TEMPERATURE = 0.05
_CLASS_RATE = 1e-3  # The step size of the classes' vectors.
_ROW_ODDS = 5.0  # Rows are what new texts will be like, so they outweigh the book's entries.
_MOST_STEPS = 300  # of an epoch
_HARD_CLASSES, _CLASSES_PER_TEXT = 24, 32  # The first are from its shortlist, and the rest random.
_STARTING_ENTRIES = 8  # A class's vector starts as the mean of at most this many.


def class_loss(
    vectors: Float[Array, "rows width"],
    class_vectors: Float[Array, "classes width"],
    log_sizes: Float[Array, " classes"],
    truth: Bool[Array, "rows classes"],
) -> Float[Array, " rows"]:
    """Returns −mean log p(one of the row's classes), with p ∝ size · exp(cosine / temperature).

    The sizes explain why a class is common, so that the vectors do not have to.
    """
    texts, classes = (
        each / optax.safe_norm(each, 1e-12, axis=1, keepdims=True)
        for each in (vectors, class_vectors)
    )
    log_chances = jax.nn.log_softmax(texts @ classes.T / _TEMPERATURE + log_sizes[None])
    return -jnp.sum(log_chances, axis=1, where=truth) / jnp.maximum(truth.sum(axis=1), 1)


def book_task(encoder: BertEncoder, fold: Fold) -> Task | None:
    """Returns a task that trains the `encoder` and a vector for each of the `classes`.

    It is None if no class has more than one entry, since nothing then shows what texts belong
    together.
    """
    config, labels, class_count = fold.config, fold.labels, fold.labels.shape[1]
    (shared,) = np.nonzero(labels @ (labels.sum(axis=0) > 1))
    if not len(shared):
        return None
    odds = fold.weights * np.where(np.arange(len(fold.weights)) < len(fold.training), _ROW_ODDS, 1)
    log_sizes = np.log(np.maximum(odds @ labels, 0.5), dtype=np.float32)
    batch_size = max(config.batch_size, 2)  # A batch is read in two parts.
    steps = int(np.clip(len(shared) // batch_size, LEAST_STEPS, _MOST_STEPS))
    reader, searcher = (
        BatchReader(encoder, fold.rows.texts, config.max_length),
        NearNgrams.fit(fold),
    )

    def plan(rng: np.random.Generator) -> list[np.ndarray]:
        """Draws the entries at even steps through their odds, so that few come twice."""
        order = rng.permutation(shared)
        ends, count = np.cumsum(odds[order]), steps * batch_size
        drawn = order[ends.searchsorted((np.arange(count) + 0.5) / count * ends[-1])]
        return np.split(rng.permutation(drawn), steps)

    def gather(entries: np.ndarray, rng: np.random.Generator) -> Batch:
        entries, tokens = reader.read(entries)
        found = searcher.search(Rows(fold.rows.query.take(entries), fold.features))
        shortlists = merged(list(found.values()), min(_HARD_CLASSES, class_count))
        classes = _contrasted(labels[entries], shortlists, _CLASSES_PER_TEXT * len(entries), rng)
        truth = labels[entries][:, classes].toarray()
        return tokens | {"classes": classes, "log_sizes": log_sizes[classes], "truth": truth}

    def loss(params: Params, frozen: Params, batch: Batch) -> Float[Array, " rows"]:
        vectors = reader.vectors(frozen | params["encoder"], batch)
        class_vectors = params["classes"][batch["classes"]]
        return class_loss(vectors, class_vectors, batch["log_sizes"], batch["truth"])

    trained, frozen = trained_layers(encoder, config.fine_tune_layers)
    rates = {"encoder": config.fine_tune_rate, "classes": _CLASS_RATE}
    return tuning_task(
        "contrastive",
        config,
        {"encoder": trained, "classes": _starting_vectors(fold, odds)},
        frozen,
        loss,
        encoder_optimizer(rates, config.fine_tune_epochs * steps),
        plan,
        gather,
    )


def _contrasted(
    own: sparse.csr_array,
    shortlists: Int[np.ndarray, "rows candidates"],
    count: int,
    rng: np.random.Generator,
) -> Int[np.ndarray, " contrasted"]:
    """Returns up to `count` classes: the texts' own, then their shortlists', then random ones."""
    priority = rng.random(own.shape[1])
    priority[shortlists] += 1
    priority[own.indices] += 2
    return np.argsort(-priority)[:count].astype(np.int32)


def _starting_vectors(
    fold: Fold, odds: Float[np.ndarray, " entries"]
) -> Float[np.ndarray, "classes width"]:
    """Returns the direction of a sample of each class's entries, by the untrained encoder."""
    entries, classes = fold.labels.nonzero()
    rng = np.random.default_rng(fold.config.seed)
    keys = rng.exponential(size=len(entries)) / np.maximum(odds[entries], 1e-9)
    sample = np.unique(entries[ranks_in_class(classes, keys) < _STARTING_ENTRIES])
    vectors = fold.features.keep(fold.rows.query.take(sample).texts)
    return unit_length(fold.labels[sample].T @ vectors).astype(np.float32)

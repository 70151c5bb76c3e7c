"""Fine-tuning the encoder by contrasting texts: on few rows, as SetFit does, or on a code book."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.flax_bert import pooled
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.fine_tuning import encoder_optimizer, top_layers
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.gathering import gathered
from shorttext_jax.experts.search.near_ngrams import NearNgrams
from shorttext_jax.training.task import Batch, Params, Task, Term
from shorttext_jax.util.vectors import unit_length

_TEMPERATURE = 0.1
_TEXTS_PER_CLASS = 4  # in a batch
_LEAST_STEPS, _MOST_STEPS = 15, 250  # of an epoch
_CLASSES_PER_GROUP, _HARD_CLASSES, _ROW_ODDS = 2, 12, 5.0
_NEARNESS = 0.1  # the temperature at which a batch's classes are drawn near each other
# A batch's shortest three quarters are padded to the first quantile, and the rest to the second.
_QUANTILES = 0.8, 0.96


def contrastive_loss(
    vectors: Float[Array, "rows width"], alike: Bool[Array, "rows rows"]
) -> Float[Array, " rows"]:
    """Returns the supervised contrastive loss: −mean log p(another row that shares a class)."""
    unit = vectors / optax.safe_norm(vectors, 1e-12, axis=1, keepdims=True)
    others = ~jnp.eye(len(alike), dtype=bool)
    log_chances = jax.nn.log_softmax(jnp.where(others, unit @ unit.T / _TEMPERATURE, -1e9))
    positives = others & alike
    return -jnp.sum(log_chances, axis=1, where=positives) / jnp.maximum(positives.sum(axis=1), 1)


def contrastive_task(name: str, encoder: BertEncoder, fold: Fold) -> Task:
    """Returns the task that trains the encoder on the fold's rows, names and descriptions."""
    # `fold.rows.vectors` would hold on to these, which are from before the training.
    vectors = fold.features.keep(fold.rows.texts)
    kept, batch_size = np.flatnonzero(fold.useful(vectors)), fold.config.batch_size
    members = [rows for rows in fold.labels[kept].T.tolil().rows if rows]
    means = unit_length(np.stack([vectors[kept[rows]].mean(axis=0) for rows in members]))
    count = int(np.clip(batch_size // _TEXTS_PER_CLASS, 2, len(members)))
    each = min(max(batch_size // count, 2), max(2, *map(len, members)))

    def draw(rng: np.random.Generator) -> np.ndarray:
        """Classes that are alike teach the most, so a batch is drawn around one."""
        nearness = means @ means[rng.integers(len(means))] / _NEARNESS
        classes = np.argsort(-nearness - rng.gumbel(size=len(means)))[:count]
        return np.concatenate([np.resize(rng.permutation(members[c]), each) for c in classes])

    return _task(name, encoder, fold, kept, draw, max(_LEAST_STEPS, len(kept) // (count * each)))


def book_task(encoder: BertEncoder, fold: Fold) -> Task | None:
    """Returns the task for a long list of classes, or None if each class has only its name.

    A batch is made of pairs of texts of one class. They come in groups: one text's own class, and
    the wrong classes that a search by n-grams puts highest on that text's shortlist.
    """
    members, rows = sparse.csr_array(fold.labels.T), len(fold.training)
    sizes, batch_size = np.diff(members.indptr), fold.config.batch_size
    (paired,) = np.nonzero(fold.labels @ (sizes > 1))
    if not len(paired):
        return None
    # Rows are what new texts will be like, so they are drawn more often than the book's entries.
    odds = np.where(np.arange(len(fold.weights)) < rows, _ROW_ODDS, 1.0) * fold.weights
    chances, searcher = odds[paired] / odds[paired].sum(), {"": NearNgrams.fit(fold)}
    groups = max(batch_size // (2 * _CLASSES_PER_GROUP), 1)

    def pair(label: int, rng: np.random.Generator, first: int | None = None) -> list[int]:
        entries = members.indices[members.indptr[label] : members.indptr[label + 1]]
        drawn = entries[np.argsort(-np.log(odds[entries]) - rng.gumbel(size=len(entries)))[:2]]
        chosen = drawn if first is None else [first, *drawn[drawn != first]]
        return np.resize(chosen, 2).tolist()

    def draw(rng: np.random.Generator) -> np.ndarray:
        anchors, batch = rng.choice(paired, groups, p=chances), []
        found = Rows(fold.rows.query.take(anchors), fold.features)
        gathered(searcher, found, min(_HARD_CLASSES, len(sizes)))
        for anchor, classes, logits in zip(
            anchors, found.shortlist, found.first_logits, strict=True
        ):
            own = fold.labels[[anchor]].indices
            is_wrong = ~np.isin(classes, own) & (sizes[classes] > 0)
            wrong = classes[np.argsort(-logits - rng.gumbel(size=len(logits)) - 1e3 * is_wrong)]
            wrong = wrong[sizes[wrong] > 0][: _CLASSES_PER_GROUP - 1]
            batch += pair(rng.choice(own), rng, anchor)
            batch += [entry for label in wrong for entry in pair(label, rng)]
        return np.resize(batch, 2 * _CLASSES_PER_GROUP * groups)

    steps = int(np.clip(len(paired) // batch_size, _LEAST_STEPS, _MOST_STEPS))
    return _task("contrastive_on_book", encoder, fold, np.arange(len(odds)), draw, steps)


def _task(
    name: str,
    encoder: BertEncoder,
    fold: Fold,
    kept: Int[np.ndarray, " kept"],
    draw: Callable[[np.random.Generator], np.ndarray],
    steps: int,
) -> Task:
    """`draw` returns a batch, as places among those of the fold's rows that are `kept`."""
    config, labels, weights = fold.config, fold.labels[kept], fold.weights[kept]
    tokens = encoder.tokenize([fold.rows.texts[row] for row in kept])
    widths = np.ceil(np.quantile(tokens.lengths, _QUANTILES)).clip(max=config.max_length)

    def gather(_: np.ndarray, rng: np.random.Generator) -> Batch:
        rows = draw(rng)
        rows = rows[np.argsort(tokens.lengths[rows], kind="stable")]
        short, long = np.split(rows, [3 * len(rows) // 4])
        batch = {
            "short": tokens.padded(short, int(widths[0])),
            "long": tokens.padded(long, int(widths[1])),
            "alike": (labels[rows] @ labels[rows].T).toarray(),
            "weight": weights[rows],
        }
        return {key: value[None] for key, value in batch.items()}

    def loss(params: Params, frozen: Params, batch: Batch, _: Array) -> dict[str, Term]:
        parts = [pooled(encoder.config, frozen | params, batch[k][0]) for k in ("short", "long")]
        losses = batch["weight"][0] * contrastive_loss(jnp.concatenate(parts), batch["alike"][0])
        return {"contrastive": Term.over(losses.mean()[None], batch["mask"])}

    trained = top_layers(encoder, config.fine_tune_layers)
    trained = {key: array for key, array in trained.items() if not key.startswith("words/")}
    return Task.of(
        config,
        name,
        trained,
        loss,
        constants={key: array for key, array in encoder.weights.items() if key not in trained},
        weights={"contrastive": 1.0},
        optimizer=encoder_optimizer(config.fine_tune_rate, config.fine_tune_epochs * steps),
        # The rows of a batch meet each other, so to the loop it is one row, on one device.
        batch_size=1,
        plan=lambda _: list(np.arange(steps)[:, None]),
        gather=gather,
        validate=None,
        epochs=config.fine_tune_epochs,
    )

"""Computes accuracy and F1 from sparse matrices of labels."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from shorttext_jax.evaluation.ranking import Ranking, best_threshold

Metrics = dict[str, float]

RANKS = 5
"""`ranking_metrics` reads this many of each row's classes."""


def measure(truth: sparse.csr_array, predicted: sparse.csr_array, multi_label: bool) -> Metrics:
    """Returns accuracy and F1 scores.

    Accuracy counts the rows that get exactly their labels. Macro F1 averages over the classes that
    some row has or is given.
    """
    hits = truth.multiply(predicted).sum(axis=0)
    support = truth.sum(axis=0)
    mentions = support + predicted.sum(axis=0)
    f1 = 2 * hits / np.maximum(mentions, 1)
    metrics = {
        "rows": truth.shape[0],
        "accuracy": float(np.mean((truth != predicted).sum(axis=1) == 0)),
        "weighted_f1": float(f1 @ support / max(support.sum(), 1)),
        "macro_f1": float(f1[mentions > 0].mean()) if mentions.any() else 1.0,
    }
    if multi_label:
        metrics["micro_f1"] = float(2 * hits.sum() / mentions.sum()) if mentions.any() else 1.0
    metrics["largest_class_share"] = float(support.max() / truth.shape[0])
    return metrics


def ranking_metrics(ranking: Ranking, truth: sparse.csr_array, multi_label: bool) -> Metrics:
    """Returns the figures for someone who picks from the first five classes.

    Each is a mean over the rows that have a label. Recall is the share of a row's labels that are
    among the five.
    """
    counts = truth.sum(axis=1)
    hits, counts = ranking.correct(truth)[counts > 0, :RANKS], counts[counts > 0]
    if not len(counts):
        return {}
    metrics = {"recall_at_5": float(np.mean(hits.sum(axis=1) / counts))}
    if multi_label:
        gains = 1 / np.log2(np.arange(RANKS) + 2)
        ideal = np.cumsum(gains)[counts.clip(max=RANKS) - 1]
        metrics["precision_at_1"] = float(hits[:, 0].mean())
        metrics["ndcg_at_5"] = float(np.mean(hits @ gains[: hits.shape[1]] / ideal))
    return metrics


def headline(metrics: Metrics) -> float:
    """Returns the figure that models are chosen by: micro F1 if present, or else accuracy."""
    return metrics.get("micro_f1", metrics["accuracy"])


def _log_sum_exp(logits: np.ndarray) -> np.ndarray:
    """Returns log Σ exp of each row. SciPy's version also handles infinities, and is slower."""
    highest = logits.max(axis=1)
    return highest + np.log(np.exp(logits - highest[:, None]).sum(axis=1))


def validate(blocks: Iterable[np.ndarray], truth: sparse.csr_array, multi_label: bool) -> Metrics:
    """Returns the metrics and the mean cross-entropy of blocks of logits.

    With several labels a row, the metrics are those at the best threshold.
    """
    losses: list[np.ndarray] = []

    def with_losses() -> Iterator[np.ndarray]:
        start = 0
        for logits in blocks:
            labels = truth[start : start + len(logits)]
            start += len(logits)
            if multi_label:
                normaliser = np.logaddexp(0, logits).sum(axis=1)
            else:
                # A row of a class that training never saw has no loss to count.
                normaliser = _log_sum_exp(logits) * labels.sum(axis=1)
            losses.append(normaliser - labels.multiply(logits).sum(axis=1))
            yield logits

    ranking = Ranking.of(with_losses(), multi_label)
    threshold = best_threshold(ranking, truth) if multi_label else None
    metrics = measure(truth, ranking.indicator(threshold, truth.shape[1]), multi_label)
    del metrics["rows"], metrics["largest_class_share"]
    return metrics | {"loss": float(np.concatenate(losses).mean())}

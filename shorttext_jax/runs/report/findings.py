"""Works out the report's tables from a model's predictions on held-out rows."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from shorttext_jax.inference.calibration import wilson_interval
from shorttext_jax.inference.explanation import explain
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.text.tokens import word_pieces

Row = dict[str, Any]

_PAIRS, _ERRORS, _SAMPLES, _RESAMPLES = 15, 20, 4, 200
_THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_SAMPLE_CHARACTERS = 300


@dataclasses.dataclass
class Findings:
    outcome: Outcome

    def __post_init__(self) -> None:
        outcome = self.outcome
        self._truth, self._names = outcome.truth.astype(np.int32), outcome.label_names
        given = outcome.ranking.indicator(outcome.model.threshold, len(self._names))
        self._given = given.astype(np.int32)
        self._hits = sparse.csr_array(self._truth.multiply(self._given))

    def headline(self) -> Row:
        """Returns the main score with its 95% interval.

        The interval is Wilson's for accuracy, and a bootstrap over rows for micro F1.
        """
        metrics, rows = self.outcome.metrics, len(self.outcome)
        if "micro_f1" not in metrics:
            low, high = wilson_interval(metrics["accuracy"], rows)
            return {"name": "accuracy", "value": metrics["accuracy"], "low": low, "high": high}
        hits, mentions = self._hits.sum(axis=1), (self._truth + self._given).sum(axis=1)
        rng = np.random.default_rng(0)
        draws = (rng.integers(rows, size=rows) for _ in range(_RESAMPLES))
        scores = [2 * hits[draw].sum() / max(mentions[draw].sum(), 1) for draw in draws]
        low, high = np.quantile(scores, [0.025, 0.975])
        if low == high:  # as when every row is right, where resampling shows no doubt
            low, high = wilson_interval(low, rows)
        return {"name": "micro F1", "value": metrics["micro_f1"], "low": low, "high": high}

    def classes(self) -> list[Row]:
        """Returns each class's precision, recall and F1, with the largest class first."""
        hits, rows, given = (m.sum(axis=0) for m in (self._hits, self._truth, self._given))
        return [
            {
                "name": self._names[label],
                "rows": int(rows[label]),
                "precision": hits[label] / given[label] if given[label] else None,
                "recall": hits[label] / rows[label] if rows[label] else None,
                "f1": 2 * hits[label] / (rows[label] + given[label]),
            }
            for label in np.argsort(-rows, kind="stable")
            if rows[label] or given[label]
        ]

    def confusions(self) -> list[Row]:
        """Returns the most confused pairs of classes, since a full matrix may be unreadable."""
        missed, wrong = self._truth - self._hits, self._given - self._hits
        pairs, rows = (missed.T @ wrong).tocoo(), self._truth.sum(axis=0)
        found = []
        for pair in np.argsort(-pairs.data, kind="stable")[:_PAIRS]:
            true, given = pairs.row[pair], pairs.col[pair]
            example = missed[:, [true]].multiply(wrong[:, [given]]).nonzero()[0][0]
            found.append(
                {
                    "true": self._names[true],
                    "given": self._names[given],
                    "rows": int(pairs.data[pair]),
                    "share": pairs.data[pair] / rows[true],
                    "example": self.outcome.query.texts[example],
                }
            )
        return found

    def thresholds(self) -> list[Row]:
        """Returns the precision and the coverage at each of a few thresholds."""
        return list(map(self.outcome.above, _THRESHOLDS))

    def confident_errors(self) -> list[Row]:
        """Returns the wrong predictions that the model was surest of."""
        query, ranking = self.outcome.query, self.outcome.ranking
        given = self.outcome.model.chosen(ranking)
        wrong = np.flatnonzero((given & ~ranking.correct(self.outcome.truth))[:, 0])
        return [
            {
                "id": query.ids[row] if query.ids else "",
                "text": query.texts[row],
                "true": self._true_labels(row),
                "given": self._names[ranking.classes[row, 0]],
                "probability": ranking.probabilities[row, 0],
            }
            for row in wrong[np.argsort(-ranking.probabilities[wrong, 0], kind="stable")[:_ERRORS]]
        ]

    def samples(self) -> list[Row]:
        """Returns a few random rows, with the effect of each word on the predicted label."""
        found, ranks = [], self.outcome.model.scorer.known_words().index
        for row in np.random.default_rng(0).permutation(len(self.outcome))[:_SAMPLES]:
            why = explain(self.outcome.model, self.outcome.query.take(np.array([row])))
            effects = {word.casefold(): effect for word, effect in why.words}
            scale = max([1.0, *map(abs, effects.values())])
            pieces = [
                (piece, effects.get(piece.casefold(), 0) / scale)
                for piece in word_pieces(why.text[:_SAMPLE_CHARACTERS], ranks)
            ]
            found.append({"why": why, "pieces": pieces, "true": self._true_labels(row)})
        return found

    def _true_labels(self, row: int) -> str:
        return ", ".join(self._names[label] for label in self._truth[[row]].indices) or "none"

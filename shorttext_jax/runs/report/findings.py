"""Works out the report's tables from a model's predictions on held-out rows."""

import contextlib
import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from shorttext_jax.inference.calibration import wilson_interval
from shorttext_jax.inference.doubts import Suggestion
from shorttext_jax.inference.explanation import explain
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.inference.precision import rounded_up
from shorttext_jax.text.tokens import word_pieces
from shorttext_jax.util.errors import InputError

Row = dict[str, Any]

FEW_ROWS = 10
"""A class with fewer rows is shown by its counts alone, since a percentage would mislead."""

_PAIRS, _DOUBTS, _SAMPLES, _WEAKEST = 10, 20, 4, 3
_TARGETS, _STRICTEST_ADVICE, _USEFUL_COVERAGE = (0.8, 0.9, 0.95, 0.99), 0.95, 0.4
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

    def classes(self) -> list[Row]:
        """Returns every class's counts, the surely weakest first and those with no row last."""
        hits, rows, given = (m.sum(axis=0) for m in (self._hits, self._truth, self._given))
        # This end of the interval is low only if a class has many errors, and not by chance.
        at_best = wilson_interval(hits / np.maximum(rows, 1), np.maximum(rows, 1))[1]
        return [
            {
                "name": self._names[label],
                "rows": int(rows[label]),
                "given": int(given[label]),
                "hits": int(hits[label]),
            }
            for label in np.lexsort((-rows, at_best.round(9), rows == 0))
        ]

    def weakest(self) -> list[Row]:
        """Returns a few classes that have several errors, and do worse than the rest."""
        overall = self._hits.sum() / max(self._truth.sum(), 1)
        return [
            row
            for row in self.classes()[:_WEAKEST]
            if row["rows"] - row["hits"] >= 2 and row["hits"] < overall * row["rows"]
        ]

    def unmeasured(self) -> list[str]:
        """Returns the classes of which no row is here."""
        return [row["name"] for row in self.classes() if not row["rows"]]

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
                    "of": int(rows[true]),
                    "example": self.outcome.query.texts[example],
                }
            )
        return found

    def promises(self) -> list[Row]:
        """Returns what `--target_precision` would do, for each usual target that it can assure."""
        found = []
        for target in _TARGETS:
            with contextlib.suppress(InputError):
                least = self.outcome.model.least_probability(None, target) or 0
                if "precision" in (above := self.outcome.above(least)):
                    found.append(above | {"target": target, "threshold": rounded_up(least)})
        # Where several targets get one threshold, the highest says the most.
        return list({row["threshold"]: row for row in found}.values())

    def advised(self) -> Row | None:
        """Returns the strictest promise that still labels a good share of the rows, if any does."""
        found = [
            row for row in self.promises() if row["target"] <= _STRICTEST_ADVICE
        ] or self.promises()
        useful = [row for row in found if row["coverage"] >= _USEFUL_COVERAGE]
        return useful[-1] if useful else found[0] if found else None

    def thresholds(self) -> list[Row]:
        """Returns the precision and the coverage at each of a few thresholds."""
        return list(map(self.outcome.above, _THRESHOLDS))

    def doubted(self, doubts: list[Suggestion]) -> list[Row]:
        """Returns the first of the rows whose labels are likely wrong."""
        query = self.outcome.query
        return [
            {
                "id": query.ids[row] if query.ids else "",
                "text": query.texts[row],
                "true": _true_labels(self.outcome, row),
                "suggested": ", ".join(labels) or "none",
                "probability": probability,
            }
            for row, labels, probability in doubts[:_DOUBTS]
        ]


def samples(outcome: Outcome) -> list[Row]:
    """Returns a few random rows, with the effect of each word on the predicted label."""
    found, ranks = [], outcome.model.scorer.known_words().index
    for row in np.random.default_rng(0).permutation(len(outcome))[:_SAMPLES]:
        why = explain(outcome.model, outcome.query.take(np.array([row])))
        effects = {word.casefold(): effect for word, effect in why.words}
        scale = max([1.0, *map(abs, effects.values())])
        pieces = [
            (piece, effects.get(piece.casefold(), 0) / scale)
            for piece in word_pieces(why.text[:_SAMPLE_CHARACTERS], ranks)
        ]
        found.append({"why": why, "pieces": pieces, "true": _true_labels(outcome, row)})
    return found


def _true_labels(outcome: Outcome, row: int) -> str:
    return ", ".join(outcome.label_names[label] for label in outcome.truth[[row]].indices) or "none"

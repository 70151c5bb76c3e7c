"""Asking the experts first for a shortlist of classes, and then for evidence on it."""

from collections.abc import Mapping

import numpy as np

from shorttext_jax.experts.expert import Evidence, Expert
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.shortlist import merged
from shorttext_jax.util.sparse_rows import at_columns


def gathered(experts: Mapping[str, Expert], rows: Rows, size: int) -> Evidence:
    """Sets `rows.candidates`, and returns each signal as rows × candidates."""
    searches = {name: expert.search(rows) for name, expert in experts.items()}
    classes = merged([each for found in searches.values() for each in found.values()], size)
    rows.candidates, rows.first_logits = classes, np.zeros(classes.shape, np.float32)
    evidence = {}
    for name, expert in experts.items():
        scores = expert.score(rows)
        if not expert.scores_candidates:
            scores = {k: np.take_along_axis(every, classes, axis=1) for k, every in scores.items()}
        for signal in searches[name].keys() & expert.weights.keys() - scores.keys():
            scores[signal] = at_columns(searches[name][signal], classes)
        for signal in sorted(scores):
            evidence[f"{name}/{signal}"] = scores[signal].astype(np.float32, copy=False)
            rows.first_logits += expert.weights.get(signal, 0) * scores[signal]
    return evidence

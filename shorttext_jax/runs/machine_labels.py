"""Decides how far to trust labels that no person gave, by the rows that a person did label."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse

from shorttext_jax.data.columns import counted
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.kept_corrections import Correction
from shorttext_jax.data.label_sources import FirstLabels, agreements
from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.data.source_column import Source
from shorttext_jax.data.subset import without_labels
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.inference.quick_model import first_model
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.workspace import Workspace

_FEWEST_ROWS = 20  # Fewer of a person's rows say too little to act on.
_MOST_ROWS = 1500  # Of each kind, in the trial.
_LEAST_AGREEMENT = 0.5
_RANKS = 5


class Trust(NamedTuple):
    """Holds what a person's rows show of the machine labels."""

    rows: int
    compared: int  # The rows that both a person and a language model labelled.
    agreed: int
    gain: float | None  # In the mean reciprocal rank of a person's labels, from using them.

    @classmethod
    def of(
        cls,
        labels: FirstLabels,
        corrections: Sequence[Correction],
        config: ModelConfig,
        workspace: Workspace,
    ) -> Self:
        data, is_machine = labels.data, labels.sources == Source.MACHINE
        agrees = [
            same for row, same in agreements(labels, corrections) if data.split[row] != Split.TEST
        ]
        by_people = np.setdiff1d(data.rows(Split.TRAIN, Split.VALIDATION), is_machine.nonzero()[0])
        gain = None
        if isinstance(config, PlusConfig) and len(by_people) >= _FEWEST_ROWS:

            def trial() -> dict[str, Any]:
                gains = _gains(config, data, by_people, is_machine.nonzero()[0], workspace)
                return {"gains": gains}

            gains = workspace.stage("machine_labels", trial)["gains"]
            # A loss must exceed its standard error, since these labels are seldom harmful.
            is_clear = abs(gains.mean()) > gains.std() / np.sqrt(len(gains))
            gain = float(gains.mean()) * bool(is_clear)
        return cls(int(is_machine.sum()), len(agrees), sum(agrees), gain)

    @property
    def weight(self) -> float:
        """What each of them weighs beside a person's label. At 0, they are left out."""
        agreement = (self.agreed + 1) / (self.compared + 1)
        is_poor = self.compared >= _FEWEST_ROWS and agreement < _LEAST_AGREEMENT
        gain = self.gain or 0
        return 0.0 if gain < 0 or (is_poor and not gain) else agreement

    def metrics(self) -> dict[str, Any]:
        found = {"rows": self.rows, "compared": self.compared, "weight": self.weight}
        found |= {"agreement": self.agreed / self.compared} if self.compared else {}
        return found | {"verdict": self.verdict()}

    def verdict(self) -> str:
        said = [f"{counted(self.rows, 'label')} came from a model, and never judge this one."]
        if self.compared:
            said.append(
                f"The language model agrees with a person on {self.agreed:,} of"
                f" {counted(self.compared, 'row')} ({self.agreed / self.compared:.0%})."
            )
        if not self.weight:
            reason = "they made it worse on a person's rows" if self.gain else "too few are right"
            said.append(f"They are left out, since {reason}.")
        elif self.gain is None and self.compared < _FEWEST_ROWS:
            said.append(f"They are taken on trust until a person has labelled {_FEWEST_ROWS} rows.")
        elif self.weight < 1:
            said.append(f"Each weighs {self.weight:.2f} of a person's label.")
        return " ".join(said)


def weighted(data: Dataset, rows: np.ndarray, weight: float) -> Dataset:
    """Returns the data in which the labels of these rows have this weight, or at 0 are gone."""
    if not weight:
        return without_labels(data, rows)
    weights = np.ones(len(data.texts), np.float32) if data.weights is None else data.weights.copy()
    weights[rows] *= weight
    return dataclasses.replace(data, weights=weights)


def _gains(
    config: PlusConfig, data: Dataset, by_people: np.ndarray, others: np.ndarray, shared: Workspace
) -> Float[np.ndarray, " rows"]:
    """Scores each half of a person's rows by quick fits on the other half, with and without."""
    rng, seen = np.random.default_rng(config.seed), data.for_training(learn_held_out=True)
    by_people, others = (rng.permutation(rows)[:_MOST_ROWS] for rows in (by_people, others))
    workspace = Workspace(encoder=shared.encoder, vectors=shared.vectors, results=shared.results)
    is_odd, gains = copy_groups(data.query(by_people).texts) % 2 > 0, []
    for half in filter(np.any, (is_odd, ~is_odd)):
        truth, ranks = seen.labels[by_people[half]], []
        for learnt in (np.concatenate([by_people[~half], others]), by_people[~half]):
            trial = dataclasses.replace(seen.with_training(learnt), named_parts=(Split.TEST,))
            ranking = first_model(config, trial, workspace).rank(
                data.query(by_people[half]), _RANKS
            )
            ranks.append(_reciprocal_ranks(ranking, truth))
        gains.append(ranks[0] - ranks[1])
    return np.concatenate(gains)


def _reciprocal_ranks(ranking: Ranking, truth: sparse.csr_array) -> Float[np.ndarray, " rows"]:
    correct = ranking.correct(truth)
    return correct.any(axis=1) / (1 + correct.argmax(axis=1))

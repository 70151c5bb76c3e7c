"""What a student is taught: texts, each with a few classes and their probabilities."""

import textwrap
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.labels import Targets
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts

_TAUGHT_CLASSES = 20
_LABEL_SHARE = 0.3  # of a labelled row's target; the rest is the teacher's
_SHORTEST_PIECE, _CONTEXT_CHARACTERS = 40, 2000
_TEXTS_PER_STAGE = 16_384


class SoftTargets(NamedTuple):
    texts: list[str]
    classes: Int[np.ndarray, "texts taught"]
    probabilities: Float[np.ndarray, "texts taught"]
    weights: Float[np.ndarray, " texts"]


def soft_targets(
    name: str, config: StudentConfig, data: Dataset, workspace: Workspace, teacher: Earlier | None
) -> SoftTargets:
    """From training and unlabelled rows alone."""
    targets, labelled = Targets(data, config.class_weight), data.rows(Split.TRAIN)
    labels = targets.labels(labelled)
    certain, labels = (labels != PADDING).astype(np.float32), labels.clip(min=0)
    if teacher is None:
        return SoftTargets(data.query(labelled).texts, labels, certain, targets.weights[labelled])

    # The teacher would be wrong about every row of a class that it does not have.
    familiar = (np.isin(labels, teacher.columns) | (certain == 0)).all(axis=1)
    share = np.where(familiar, _LABEL_SHARE, 1).astype(np.float32)[:, None]
    unlabelled = data.rows(Split.UNLABELLED)
    own = data.query(np.concatenate([labelled, unlabelled]))
    pieces = _context_pieces(config, data, np.concatenate([labelled[familiar], unlabelled]))
    # Ids and columns let the teacher go by what the student will not see.
    query = own.followed_by(Query(pieces))
    taught = _ask(name, teacher, query, data.multi_label, workspace)
    taught["probabilities"][: len(labelled)] *= 1 - share
    others = (0, len(query.texts) - len(labelled)), (0, 0)
    return SoftTargets(
        query.texts,
        np.hstack([taught["classes"], np.pad(labels, others)]),
        np.hstack([taught["probabilities"], np.pad(share * certain, others)]),
        np.pad(targets.weights[labelled], others[0], constant_values=1),
    )


def _context_pieces(config: StudentConfig, data: Dataset, rows: np.ndarray) -> list[str]:
    """Each about as long as its row's text."""
    rng, found = np.random.default_rng(config.seed), list[str]()
    if not (data.contexts and config.context_pieces):
        return found
    for row in rows:
        context = data.contexts[row][:_CONTEXT_CHARACTERS]
        pieces = textwrap.wrap(context, max(len(data.texts[row]), _SHORTEST_PIECE))
        found += [pieces[n] for n in rng.permutation(len(pieces))[: config.context_pieces]]
    return found


def _ask(
    name: str, teacher: Earlier, query: Query, multi_label: bool, workspace: Workspace
) -> Parts:
    def answer(rows: np.ndarray) -> Parts:
        ranking = Ranking.of(teacher.scorer.scores(query.take(rows)), multi_label, _TAUGHT_CLASSES)
        probabilities = ranking.probabilities.astype(np.float32)
        return {
            "classes": teacher.columns[ranking.classes].astype(np.int32),
            "probabilities": probabilities
            if multi_label
            else probabilities / probabilities.sum(axis=1, keepdims=True),
        }

    stages = workspace.stages(name, np.arange(len(query.texts)), _TEXTS_PER_STAGE, answer)
    return {name: np.concatenate([stage[name] for stage in stages]) for name in stages[0]}

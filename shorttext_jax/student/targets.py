"""What a student is taught: texts, each with a few classes and their probabilities."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.encoders.subwords import START
from shorttext_jax.evaluation.listed import changed
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.experts.class_texts import class_texts
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.student.pieces import is_unspaced, usable_pieces
from shorttext_jax.text.tokens import word_pieces
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.labels import Targets
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.storage import Parts

_LEAST_TAUGHT_CLASSES, _MOST_TAUGHT_SCORES = 32, 2_000_000
_OFF_TOPIC_TEXTS, _COMMON_WORDS, _KEPT = 1000, 15_000, 0.5
_ENOUGH_TEXTS, _SPLICED_PER_TEXT = 4000, 10
_LABEL_SHARE = 0.3  # of a labelled row's target; the rest is the teacher's
_SHORTEST_PIECE, _CONTEXT_CHARACTERS = 40, 2000
_TEXTS_PER_STAGE = 16_384


class SoftTargets(NamedTuple):
    """`probabilities` are at a temperature. A text's `labels` take `label_shares` of its loss."""

    texts: list[str]
    classes: Int[np.ndarray, "texts taught"]
    probabilities: Float[np.ndarray, "texts taught"]
    labels: Int[np.ndarray, "texts labels"]
    label_shares: Float[np.ndarray, " texts"]
    weights: Float[np.ndarray, " texts"]


def soft_targets(
    name: str, config: StudentConfig, data: Dataset, workspace: Workspace, teacher: Earlier | None
) -> SoftTargets:
    """Returns what to teach, which comes from the training and unlabelled rows alone."""
    targets, labelled = Targets(data, config.class_weight), data.rows(Split.TRAIN)
    labels, weights = targets.labels(labelled), targets.weights[labelled]
    if teacher is None:
        texts, none = data.query(labelled).texts, labels[:, :0]
        return SoftTargets(texts, none, none * 1.0, labels, np.ones_like(weights), weights)

    # The teacher would be wrong about every row of a class that it does not have.
    familiar = (np.isin(labels, teacher.columns) | (labels == PADDING)).all(axis=1)
    shares = np.where(familiar, _LABEL_SHARE, 1).astype(np.float32)
    unlabelled = data.rows(Split.UNLABELLED)
    known = np.concatenate([labelled[familiar], unlabelled])
    more = _context_pieces(config, data, known)
    names = class_texts(data, 2)
    more += [names[label] for label in teacher.columns]
    more += _spliced(data.query(known).texts + more, config.seed)
    more += _off_topic(data.query(known).texts + more, teacher.scorer.pretrained(), config.seed)
    # Ids and columns let the teacher go by what the student will not see.
    query = data.query(np.concatenate([labelled, unlabelled])).followed_by(Query(more))
    taught = _ask(name, teacher, query, config.temperature, data.multi_label, workspace)
    others = 0, len(query.texts) - len(labelled)
    return SoftTargets(
        query.texts,
        taught["classes"],
        taught["probabilities"],
        np.pad(labels, (others, (0, 0)), constant_values=PADDING),
        np.pad(shares, others),
        np.pad(weights, others, constant_values=1),
    )


def _spliced(texts: list[str], seed: int) -> list[str]:
    """Returns texts made of two texts' halves. With few texts, these show what words add."""
    count = min(_ENOUGH_TEXTS - len(texts), _SPLICED_PER_TEXT * len(texts))
    rng, found = np.random.default_rng(seed), []
    for rows in rng.integers(max(len(texts), 1), size=(max(count, 0), 2)):
        first, second = (word_pieces(texts[row][:_CONTEXT_CHARACTERS], {}) for row in rows)
        end, start = (2 * int(rng.integers(max(len(text) // 2, 1))) + 1 for text in (first, second))
        gap = "" if is_unspaced(rest := "".join(second[start:])) else " "
        found.append("".join(first[: end + 1]) + gap + rest)
    return found


def _off_topic(texts: list[str], encoder: Any, seed: int) -> list[str]:
    """Returns texts of mostly random words, on which the teacher shows the student its doubt."""
    if not (subwords := encoder and encoder.subwords()):
        return []
    pieces = usable_pieces(subwords.pieces, sorted(set("".join(texts[:_ENOUGH_TEXTS]))))
    words = [p.removeprefix(START) for p in pieces if p[0] == START or is_unspaced(p)]
    rng, found = np.random.default_rng(seed), []
    for row in rng.integers(len(texts), size=min(_OFF_TOPIC_TEXTS, len(texts) // 4) * bool(words)):
        of_row = word_pieces(texts[row][:_CONTEXT_CHARACTERS], {})[1::2]
        kept = [word for word in of_row[: rng.integers(2, 10)] if rng.random() < _KEPT]
        drawn = rng.integers(min(len(words), _COMMON_WORDS), size=rng.integers(1, 6))
        found.append(" ".join([*kept, *(words[word] for word in drawn)]))
    return found


def _context_pieces(config: StudentConfig, data: Dataset, rows: np.ndarray) -> list[str]:
    """Returns pieces of the rows' contexts, each about as long as its row's text."""
    rng, found = np.random.default_rng(config.seed), list[str]()
    if not (data.contexts and config.context_pieces):
        return found
    for row in rows:
        context = data.contexts[row][:_CONTEXT_CHARACTERS]
        pieces = textwrap.wrap(context, max(len(data.texts[row]), _SHORTEST_PIECE))
        found += [pieces[n] for n in rng.permutation(len(pieces))[: config.context_pieces]]
    return found


def _ask(
    name: str,
    teacher: Earlier,
    query: Query,
    temperature: float,
    multi_label: bool,
    workspace: Workspace,
) -> Parts:
    classes = max(_LEAST_TAUGHT_CLASSES, _MOST_TAUGHT_SCORES // len(query.texts))
    scorer = teacher.scorer.cached_in(workspace)

    def answer(rows: np.ndarray) -> Parts:
        scores = scorer.listed_scores(query.take(rows))
        ranking = Ranking.of(
            (changed(b, lambda x: x / temperature) for b in scores), multi_label, classes
        )
        return {
            "classes": teacher.columns[ranking.classes].astype(np.int32),
            "probabilities": ranking.probabilities.astype(np.float32),
        }

    stages = workspace.stages(name, np.arange(len(query.texts)), _TEXTS_PER_STAGE, answer)
    return {name: np.concatenate([stage[name] for stage in stages]) for name in stages[0]}

"""Dividing the labelled rows among a stack's fits, so that each row is scored by one without it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.data.repeats import among, text_keys
from shorttext_jax.data.splits import group_labels
from shorttext_jax.encoders.encoder import Encoder
from shorttext_jax.experts.class_texts import class_texts, further_texts
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.earlier_model import EarlierModel
from shorttext_jax.experts.expert import Fold
from shorttext_jax.experts.features import Features, NgramCache, VectorCache
from shorttext_jax.experts.plan import Plan
from shorttext_jax.text.corpus import corpus
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.text.topic_vectors import WordVectors
from shorttext_jax.training.labels import Targets
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.digest import digest
from shorttext_jax.util.ranks import ranks_in_class

RowNumbers = Int[np.ndarray, " _rows"]

_SYNONYMS_PER_HELD_OUT, _FEWEST_HELD_OUT_SYNONYMS, _MOST_HELD_OUT_SYNONYMS = 5, 20, 2000


class Folds(NamedTuple):
    """A stack's fits. One fit may have several of these roles."""

    weighing: list[Fold]  # The rows that these have not seen set the weights.
    judged: Fold  # It has seen no validation or test row.
    final: Fold  # It has every row that the saved model learns from.
    hiding_classes: Sequence[Fold] = ()  # In each of these, some classes have only their names.

    def distinct(self) -> list[Fold]:
        return list(dict.fromkeys([*self.weighing, *self.hiding_classes, self.judged, self.final]))


def make_folds(
    config: PlusConfig,
    plan: Plan,
    data: Dataset,
    workspace: Workspace,
    encoder: Encoder | None,
    extras: Mapping[str, Any],
) -> Folds:
    """Returns the folds that `plan` asks for. They share whatever no label enters."""
    labelled, learnt = data.rows(*data.labelled_parts), data.rows(*data.learnt_parts)
    ngrams = workspace.fitted("ngrams", Ngrams, lambda: _fit_ngrams(config, plan, data))
    cache = VectorCache(encoder, workspace) if encoder else None
    shared: Any = {"transform": NgramCache(ngrams).transform, "extras": extras, "shared": {}}

    def make(name: str, training: RowNumbers, words: WordVectors | None) -> Fold:
        unseen = np.setdiff1d(labelled, training)
        # A network stops by the validation rows, so it is shown their labels.
        validation = None if plan.most_folds else unseen[data.split[unseen] == Split.VALIDATION]
        seen = data.with_training(training, validation)
        features = Features(
            ngrams, words or _fit_words(name, config, plan, seen, workspace), encoder, cache
        )
        weights = Targets(seen, config.class_weight).weights
        return Fold(name, config, plan, seen, unseen, weights, features, workspace, **shared)

    training = data.rows(Split.TRAIN)
    if not plan.most_folds:
        judged = make("judged", training, None)
        # A network goes on from its first fit, so its word vectors must stay.
        words = judged.features.word_vectors if plan.has_network else None
        final = judged if len(training) == len(learnt) else make("final", learnt, words)
        return Folds([judged], judged, final)

    final = make("final", learnt, None)
    words = None if plan.word_vectors_by_fold else final.features.word_vectors
    drawn = draw_folds(data, _fresh_rows(data, labelled, extras), plan, config.seed)
    stem = "search_fold" if plan.shortlist else "fold"
    weighing = [
        make(f"{stem}_{number}", np.setdiff1d(labelled, unseen), words)
        for number, unseen in enumerate(drawn, 1)
    ]
    hiding = [
        make(f"class_fold_{number}", np.setdiff1d(labelled, unseen), words)
        for number, unseen in enumerate(_with_whole_classes(data, drawn, plan, config.seed), 1)
    ]
    held_out = np.setdiff1d(labelled, training)
    if len(training) == len(learnt):
        return Folds(weighing, final, final, hiding)
    if drawn and np.isin(held_out, drawn[0]).all():
        return Folds(weighing, weighing[0], final, hiding)
    return Folds(weighing, make("judged", training, words), final, hiding)


def without_some_synonyms(fold: Fold) -> tuple[Fold, list[str], sparse.csr_array] | None:
    """Returns the fold without a sample of its synonyms, then those and their labels, if any."""
    data, rng = fold.data, np.random.default_rng(fold.config.seed)
    pairs = [(label, text) for label, texts in data.synonyms.items() for text in texts]
    count = min(len(pairs) // _SYNONYMS_PER_HELD_OUT, _MOST_HELD_OUT_SYNONYMS)
    if count < _FEWEST_HELD_OUT_SYNONYMS:
        return None
    held_out, kept = np.split(rng.permutation(len(pairs)), [count])
    synonyms: dict[str, list[str]] = {}
    for label, text in (pairs[number] for number in np.sort(kept)):
        synonyms.setdefault(label, []).append(text)
    labels, texts = map(list, zip(*(pairs[number] for number in held_out), strict=True))
    truth = sparse.eye_array(len(data.classes), dtype=bool, format="csr")[data.columns_of(labels)]
    fewer = dataclasses.replace(data, synonyms=synonyms)
    return dataclasses.replace(fold, name="synonym_fold", data=fewer), texts, truth


def draw_folds(data: Dataset, rows: RowNumbers, plan: Plan, seed: int) -> list[RowNumbers]:
    """Divides `rows` into folds, and returns as many of them as the plan wants.

    Near-copies share a fold. Each class is spread evenly, or a fold's rows could be told by their
    classes being the smaller ones. If only some folds are wanted, the first has the held-out rows.
    """
    if not len(rows):
        return []
    groups = copy_groups(data.query(rows).texts)
    groups = groups if groups.any() else np.arange(len(rows))
    labels = group_labels(data.labels[rows], groups)
    # Most classes of a long list have too few rows to spread, so its folds are drawn at random.
    classes = labels.indices[labels.indptr[:-1]] * (not plan.shortlist)
    sizes = np.bincount(classes)
    count = int(np.clip(np.median(sizes[classes]), 2, plan.most_folds))
    goes_first = (np.bincount(groups, data.split[rows] != Split.TRAIN) > 0) & bool(plan.wanted_rows)

    rng = np.random.default_rng(seed)
    ranks = ranks_in_class(classes, rng.random(len(classes)) - goes_first)
    fold_of_group = ((ranks + rng.random(len(sizes))[classes]) * count / sizes[classes]).astype(int)
    fold_of_group[goes_first] = 0
    if plan.whole_class_share:
        of_group = labels.indices[labels.indptr[:-1]]
        is_whole = (rng.random(labels.shape[1]) < plan.whole_class_share)[of_group]
        fold_of_group[is_whole] = rng.integers(count, size=labels.shape[1])[of_group[is_whole]]

    folds, training_rows = [], 0
    counted = [Split.TRAIN, *[Split.VALIDATION] * bool(plan.shortlist)]
    for number in range(count):
        fold = rows[fold_of_group[groups] == number]
        leaves_labels = data.labels[fold].nnz < data.labels.nnz
        if len(fold) and leaves_labels and training_rows < (plan.wanted_rows or np.inf):
            folds.append(fold)
            training_rows += int(np.isin(data.split[fold], counted).sum())
    return folds


def _with_whole_classes(
    data: Dataset, folds: list[RowNumbers], plan: Plan, seed: int
) -> list[RowNumbers]:
    """Returns the folds again, each with all the rows of some classes, if the plan wants that."""
    if not plan.hides_classes:
        return []
    classes = np.random.default_rng(seed).permutation(np.flatnonzero(data.labels.sum(axis=0)))
    groups = np.array_split(classes, min(len(classes), plan.most_folds))
    return [
        np.union1d(fold, data.labels[:, hidden].nonzero()[0])
        for fold, hidden in zip(folds, groups, strict=False)
    ]


def _fresh_rows(data: Dataset, rows: RowNumbers, extras: Mapping[str, Any]) -> RowNumbers:
    """Returns the rows that no earlier model has learnt, since only they can test its expert."""
    if not (earlier := extras.get(EarlierModel.name)):
        return rows
    if earlier.trained is None:  # It may have learnt any of them.
        return rows[data.split[rows] != Split.TRAIN]
    return rows[~among(text_keys(data.query(rows).texts), earlier.trained)]


def _fit_ngrams(config: PlusConfig, plan: Plan, data: Dataset) -> Ngrams:
    rows = np.concatenate([data.rows(*data.learnt_parts), data.partly_labelled()]).astype(int)
    names = [*class_texts(data, 1), *class_texts(data, 2), *further_texts(data)[0]]
    return Ngrams.fit(data.query(rows).texts + names * config.label_sharing, plan.most_ngrams)


def _fit_words(
    name: str, config: PlusConfig, plan: Plan, data: Dataset, workspace: Workspace
) -> WordVectors:
    """Fits word vectors without the fold's unseen rows, whose contexts would give them away."""
    documents = corpus(data, with_context=True)
    if data.descriptions or data.synonyms:
        documents += class_texts(data, 2) + further_texts(data)[0]
    if plan.most_documents:
        documents = documents[:: len(documents) // plan.most_documents + 1]
    fit = WordVectors.by_word2vec if plan.word2vec else WordVectors.by_lsa
    settings = config.embedding_size, config.seed
    inputs = documents, plan.word2vec, *settings

    def remembered() -> WordVectors:
        return workspace.remembered(("words", digest(*inputs)), lambda: fit(documents, *settings))

    return workspace.fitted(f"{name}_words", WordVectors, remembered, inputs)

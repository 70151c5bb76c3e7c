"""Fitting a stack's experts: without each fold, without the held-out rows, and on every row."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.encoder import Encoder
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.contrastive import contrastive_task
from shorttext_jax.experts.expert import Expert, Fold, class_texts, described, tunes_a_classifier
from shorttext_jax.experts.fine_tuning import fine_tuning_task
from shorttext_jax.experts.folds import RowNumbers, draw_folds
from shorttext_jax.experts.network import EncoderNetwork
from shorttext_jax.experts.rows import Features
from shorttext_jax.text.corpus import corpus
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.text.topic_vectors import WordVectors
from shorttext_jax.training import loop
from shorttext_jax.training.scorer import Earlier
from shorttext_jax.training.warm_start import with_new_words
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.storage import to_parts

_log = logging.getLogger(__name__)


class Fit(NamedTuple):
    """Experts, with the features that they read and the rows that they have not seen."""

    name: str
    fold: Fold
    unseen: RowNumbers
    experts: dict[str, Expert]


class Fits(NamedTuple):
    folds: list[Fit]  # whose unseen rows weigh the evidence
    held_out: Fit  # has seen no validation or test row
    last: Fit


def fit_experts(
    classes: Sequence[type[Expert]],
    config: PlusConfig,
    data: Dataset,
    workspace: Workspace,
    encoder: Encoder | None,
    earlier: Earlier | None,
    enough: int,
    extras: dict[str, Any],
    on_all_rows: bool = True,
) -> Fits:
    """`enough` is how many out-of-fold training rows are wanted.

    Unless a fit `on_all_rows` is wanted too, the first fold stands in for it.
    """
    labelled, learnt = data.rows(*data.labelled_parts), data.rows(*data.learnt_parts)
    started = earlier.scorer.experts if earlier else {}
    whole = data.with_training(learnt)
    classes = [
        own
        for own in classes
        if own.suits(config, whole) or (own.is_network and own.name in started)
    ]
    networks = [own for own in classes if own.is_network]
    single = bool(networks or config.fine_tune_layers)
    # Word2Vec takes minutes, which only a network that reads words repays.
    thorough = any(not own.reads_vectors for own in networks)

    _log.info("Fitting the experts: %s", ", ".join(own.name for own in classes))
    names = [*class_texts(data, 1), *class_texts(data, 2), *described(data).values()]
    names = names if config.label_sharing else []
    texts = list(dict.fromkeys(data.query(labelled).texts + names))
    taught = data.query(np.concatenate([learnt, data.partly_labelled()]).astype(int)).texts
    ngrams = workspace.fitted("ngrams", Ngrams, lambda: Ngrams.fit(taught + names))
    ngrams = earlier.scorer.features.ngrams.extended(ngrams) if earlier else ngrams
    embedded: dict[str, np.ndarray] = {}
    transform = _remembering(ngrams)
    columns = earlier.columns if earlier else np.zeros(0, int)

    def prepare(name: str, training: RowNumbers, words: WordVectors | None = None) -> Fit:
        unseen = np.setdiff1d(labelled, training)
        own = data.with_training(
            training, unseen[data.split[unseen] == Split.VALIDATION] if single else None
        )
        words = words or workspace.fitted(
            f"{name}_words", WordVectors, lambda: _word_vectors(config, own, earlier, thorough)
        )
        features = Features(ngrams, words, encoder, embedded)
        fold = Fold(
            config, own, features, workspace, extras, transform, started, columns, name == "all"
        )
        return Fit(name, fold, unseen, {})

    drawn = [] if single else draw_folds(data, enough, config.seed)
    folds = [prepare(f"fold_{n}", np.setdiff1d(labelled, own)) for n, own in enumerate(drawn, 1)]
    training, held = data.rows(Split.TRAIN), np.setdiff1d(labelled, data.rows(Split.TRAIN))
    in_first = bool(folds) and (not on_all_rows or (len(held) and np.isin(held, drawn[0]).all()))
    first = folds[0] if in_first else prepare("held_out", training)
    # A network goes on from its first fit, so its word vectors must stay.
    words = first.fold.features.word_vectors if networks else None
    same_rows = not on_all_rows or np.array_equal(first.fold.training, learnt)
    last = first if same_rows else prepare("all", learnt, words)
    fits = list({fit.name: fit for fit in (*folds, first, last)}.values())

    def fit_each(wanted: Callable[[type[Expert]], bool]) -> None:
        for fit in fits:
            for own in filter(wanted, classes):
                stage = functools.partial(own.fit, fit.fold)
                fit.experts[own.name] = workspace.fitted(
                    f"{fit.name}_{own.name}", own, stage, config=config
                )

    # The SVM takes one core, so it runs beside the encoder. This thread does not hold up Ctrl-C.
    with ThreadPool(1) as pool:
        beside = pool.apply_async(fit_each, [lambda own: not (own.reads_vectors or own.is_network)])
        if encoder and config.fine_tune_layers:
            if not isinstance(encoder, BertEncoder):  # an earlier model's
                raise InputError("Only the BERT family is fine-tuned. Pass --fine_tune_layers=0.")
            if tunes_a_classifier(config, whole):
                networks.remove(EncoderNetwork)
                _fine_tune(encoder, first, fits)
            else:
                _contrast(encoder, fits)
        for fit in fits if encoder else ():
            fit.fold.features.remember(texts, workspace, "vectors")
        fit_each(lambda own: own.reads_vectors and not own.is_network)
        for own in networks:
            first.experts[own.name] = own.fit(first.fold)
            if last is not first:
                same = np.arange(len(data.classes))
                last.experts[own.name] = own.fit(
                    dataclasses.replace(last.fold, earlier=first.experts, columns=same)
                )
        beside.get()
    for fit in fits:  # in the table's order, whichever thread was first
        fit.experts.update({own.name: fit.experts.pop(own.name) for own in classes})
    return Fits([first] if single else folds, first, last)


def _word_vectors(
    config: PlusConfig, data: Dataset, earlier: Earlier | None, thorough: bool
) -> WordVectors:
    """Fitted for each fold, since a row's own context would give its rare words away."""
    fit = WordVectors.by_word2vec if thorough else WordVectors.by_lsa
    listed = class_texts(data, 2) + list(described(data).values()) if data.descriptions else []
    new = fit(corpus(data, with_context=True) + listed, config.embedding_size, config.seed)
    if earlier is None:
        return new
    old = earlier.scorer.features.word_vectors
    return WordVectors(**with_new_words(old.words, old.vectors, to_parts(new)))


def _fine_tune(encoder: BertEncoder, first: Fit, fits: list[Fit]) -> None:
    """On many rows this takes so long that every fit has the encoder of the `first`."""
    tuned = loop.train(fine_tuning_task(encoder, first.fold), first.fold.workspace)
    encoder = encoder.with_weights(tuned["encoder"])
    for fit in fits:
        fit.fold.features.encoder = encoder
        fit.experts[EncoderNetwork.name] = EncoderNetwork(tuned["head"])


def _contrast(encoder: BertEncoder, fits: list[Fit]) -> None:
    """Gives each fit an encoder of its own, if it has rows to contrast."""
    for fit in (fit for fit in fits if len(fit.fold.training)):
        # A copy, since the fold's own rows would keep the frozen encoder's vectors.
        fold, features = dataclasses.replace(fit.fold), fit.fold.features
        name = "contrastive_on_all_rows" if fold.last else "contrastive"
        tuned = loop.train(contrastive_task(name, encoder, fold), fold.workspace)
        features.encoder = encoder.with_weights(tuned)
        features.embedded, features.tuned_on = {}, f"{fit.name}_"


def _remembering(ngrams: Ngrams) -> Callable[[list[str]], sparse.csr_array]:
    """`ngrams.transform`, which meets each text once."""
    places: dict[str, int] = {}
    known = ngrams.transform([])

    def transform(texts: list[str]) -> sparse.csr_array:
        nonlocal known
        if new := [text for text in dict.fromkeys(texts) if text not in places]:
            places.update(zip(new, range(len(places), len(places) + len(new)), strict=True))
            known = sparse.vstack([known, ngrams.transform(new)], format="csr")
        return known[np.array([places[text] for text in texts], int)]

    return transform

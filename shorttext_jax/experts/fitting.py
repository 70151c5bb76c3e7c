"""Fitting a stack: its experts on each fold, and then the weights that add up their evidence."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.encoders.encoder import Encoder
from shorttext_jax.evaluation.listed import listed_truth

# The solver is imported here, so that the second thread of a fit imports nothing.
from shorttext_jax.experts import svm_solver, weighing  # noqa: F401
from shorttext_jax.experts.blend import Blend
from shorttext_jax.experts.class_folds import with_empty_classes
from shorttext_jax.experts.class_texts import class_texts
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.experts.contrastive import contrastive_task
from shorttext_jax.experts.earlier_model import EarlierModel
from shorttext_jax.experts.expert import Expert, Fold
from shorttext_jax.experts.fine_tuning import fine_tuning_task
from shorttext_jax.experts.folds import Folds, RowNumbers, make_folds, without_some_synonyms
from shorttext_jax.experts.network import EncoderNetwork
from shorttext_jax.experts.plan import has_shortlist, make_plan, wants_8_bits
from shorttext_jax.experts.search.pooled import Pooled
from shorttext_jax.experts.search.ranking import weigh_and_rank
from shorttext_jax.experts.search.tuning import book_task
from shorttext_jax.experts.shortlist import with_rest
from shorttext_jax.experts.stack import CANDIDATES, SIZE_SIGNALS, Stack
from shorttext_jax.experts.sureness import Sureness
from shorttext_jax.models import MODELS
from shorttext_jax.text.corpus import has_training_context
from shorttext_jax.training import loop
from shorttext_jax.training.scorer import Earlier, Fitted
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.memory import release_freed_memory
from shorttext_jax.util.vectors import unit_length

_log = logging.getLogger(__name__)

ExpertsByFold = dict[Fold, dict[str, Expert]]


def fit_stack(
    config: PlusConfig,
    data: Dataset,
    workspace: Workspace,
    earlier: Earlier | None = None,
    weigh: weighing.Weigh = weighing.weigh,
) -> Fitted:
    """Returns the stack that has learnt every row, and the one that held-out rows may judge.

    An `earlier` model, whose rows are not in `data`, becomes one more expert.
    """
    stack_class = MODELS[config.name].scorer()
    offered, extras = stack_class.expert_classes, stack_class.extras(config, data)
    if earlier and earlier.scorer.shortlist:
        raise InputError(
            "--init_from: a model with this many classes can only be continued from its rows. Name"
            " its whole run folder, which keeps them, or train on the old and new files together."
        )
    if earlier:  # That expert needs the encoder to stay as it is.
        if config.fine_tune_layers:
            warn("The encoder is not fine-tuned, since the earlier model's rows are missing.")
        config = dataclasses.replace(config, fine_tune_layers=0, encoder_bits=32)
        offered, extras = (*offered, EarlierModel), extras | {EarlierModel.name: earlier}
    plan = make_plan(config, data, offered)
    _log.info("Plan: %s", plan)

    encoder = _encoder(config, data, workspace)
    folds = make_folds(config, plan, data, workspace, encoder, extras)
    chosen = [expert for expert in offered if expert.name in plan.experts]
    stacks = _fit_stacks(stack_class, chosen, folds)
    out_of_fold = weighing.OutOfFold.of(data, {fold: stacks[fold] for fold in folds.weighing})
    for fold in {*folds.weighing} - {folds.judged, folds.final}:
        del stacks[fold]
    release_freed_memory()
    final = weighing.with_prior(stacks[folds.final], folds.final)
    stand_ins = None
    if plan.shortlist:
        final = _with_sureness(final, chosen, folds.final)
        final, rows, logits = weigh_and_rank(final, folds.final, data, out_of_fold)
    else:
        final, rows, logits = weigh(final, folds.final, data, out_of_fold)
        final = _with_sureness(final, chosen, folds.final)
        final = weighing.with_about_one_label(final, folds.final)
        final = weighing.with_familiarity(final, folds.final, out_of_fold)
        hiding = {fold: stacks[fold] for fold in folds.hiding_classes}
        final, stand_ins = with_empty_classes(final, data, hiding)
        if len(rows):
            logits = final.finished(np.asarray(logits), out_of_fold.of_rows(rows).evidence)

    experts = {name: stacks[folds.judged].experts[name] for name in final.expert_names}
    judged = dataclasses.replace(final, features=folds.judged.features, experts=experts)
    final = dataclasses.replace(final, features=dataclasses.replace(final.features, cache=None))
    share = (len((folds.weighing or [folds.judged])[0].training) + 1) / (
        len(folds.final.training) + 1
    )
    # An earlier model has learnt many more rows, so a few new ones make little difference.
    return Fitted(
        final, judged, rows, logits, stand_ins, plan.most_folds > 0, 1 if earlier else share
    )


def fold_stacks(
    config: PlusConfig, data: Dataset, workspace: Workspace
) -> list[tuple[Stack, RowNumbers]]:
    """Returns stacks without networks, each with the labelled rows that it has not seen."""
    stack_class = MODELS[config.name].scorer()
    offered = [expert for expert in stack_class.expert_classes if not expert.is_network]
    plan = make_plan(config, data, offered)
    plan = dataclasses.replace(
        plan, wanted_rows=plan.wanted_rows and len(data.texts), hides_classes=False
    )
    encoder, extras = _encoder(config, data, workspace), stack_class.extras(config, data)
    if not (folds := make_folds(config, plan, data, workspace, encoder, extras).weighing):
        return []
    chosen = [expert for expert in offered if expert.name in plan.experts]
    stacks = _fit_stacks(stack_class, chosen, Folds(folds, folds[0], folds[0]))
    out_of_fold = weighing.OutOfFold.of(data, stacks)
    blend = out_of_fold.fit(weighing.with_prior(stacks[folds[0]], folds[0]), data)
    return [(dataclasses.replace(stacks[fold], blend=blend), fold.unseen) for fold in folds]


def quick_stack(
    config: PlusConfig, data: Dataset, workspace: Workspace, last: Stack | None = None
) -> Stack:
    """Fits each expert but the networks once, on every row that may be learnt, with no folds.

    It takes the weights of the `last` full fit if they are for the same signals.
    """
    config = dataclasses.replace(config, fine_tune_layers=0, encoder_bits=32)
    stack_class = MODELS[config.name].scorer()
    offered = [expert for expert in stack_class.expert_classes if not expert.is_network]
    data = data.with_training(data.rows(*data.learnt_parts))
    plan = make_plan(config, data, offered)
    plan = dataclasses.replace(
        plan, most_folds=0, hides_classes=False, taught_anchors=plan.taught_anchors_in_a_fold
    )
    encoder, extras = _encoder(config, data, workspace), stack_class.extras(config, data)
    folds = make_folds(config, plan, data, workspace, encoder, extras)
    stacks = _fit_stacks(stack_class, [e for e in offered if e.name in plan.experts], folds)
    stack = weighing.with_prior(stacks[folds.final], folds.final)
    # A full fit drops the signals that got no weight, but one with no labels lacks many more.
    signals = {*last.blend.kinds} if last else set()
    if last and signals <= {*stack.blend.kinds} and len(stack.blend.kinds) - len(signals) <= 2:
        return dataclasses.replace(stack, blend=last.blend)
    return stack


def _with_sureness(stack: Stack, classes: Sequence[type[Expert]], fold: Fold) -> Stack:
    """Sets the scale of the logits by held-out synonyms, if the plan has too few rows for that."""
    if not fold.plan.scaled_by_synonyms:
        return stack
    if fold.data.multi_label and stack.shortlist:
        stack = dataclasses.replace(stack, sigmoids_sum_to_one=True)
    if not (held_out := without_some_synonyms(fold)):
        if not stack.shortlist:
            return stack
        weights = zip(stack.blend.kinds, stack.blend.weights, strict=True)
        perfect = sum(weight for signal, weight in weights if signal.startswith("near_"))
        return dataclasses.replace(stack, sureness=Sureness.for_a_perfect_match_of(perfect))
    trial, texts, truth = held_out
    experts = {
        kind.name: stack.experts[kind.name] if kind is Pooled else _fit_in_stage(kind, trial)
        for kind in classes
        if kind.name in stack.experts
    }
    blocks = list(dataclasses.replace(stack, experts=experts).evidence(Query(texts)))
    logits = np.concatenate([stack.blend.logits(each, without=SIZE_SIGNALS) for each in blocks])
    if stack.shortlist:
        listed = np.concatenate([evidence[CANDIDATES] for evidence in blocks])
        sureness = Sureness.fit(logits, listed_truth(listed, truth), with_rest)
    else:
        sureness = Sureness.fit(logits - logits.mean(axis=1, keepdims=True), truth.toarray())
    return dataclasses.replace(stack, sureness=sureness)


def _encoder(config: PlusConfig, data: Dataset, workspace: Workspace) -> Encoder | None:
    encoder = None if config.encoder == "none" else workspace.encoder or Stack.fetch(config)
    if isinstance(encoder, BertEncoder) and wants_8_bits(config, data):
        texts = data.query(data.rows(Split.TRAIN)).texts
        return encoder.with_8_bit_products(
            texts or class_texts(data, 2) * has_shortlist(config, data)
        )
    return encoder


def _fit_stacks(
    stack_class: type[Stack], classes: Sequence[type[Expert]], folds: Folds
) -> dict[Fold, Stack]:
    """Returns a stack for each fold, which has its experts but no weights yet."""
    experts: ExpertsByFold = {fold: {} for fold in folds.distinct()}

    def fit_each(wanted: Callable[[type[Expert]], bool]) -> None:
        for fold, fitted in experts.items():
            fitted.update({c.name: _fit_in_stage(c, fold) for c in classes if wanted(c)})

    # The SVM takes one core, so it runs beside the encoder. This thread does not hold up Ctrl-C.
    with ThreadPool(1) as pool:
        beside = pool.apply_async(fit_each, [lambda c: not (c.reads_vectors or c.is_network)])
        _prepare_encoder(folds, experts)
        fit_each(lambda c: c.reads_vectors and not c.is_network)
        for network in classes:
            if network.is_network and network.name not in experts[folds.final]:
                _fit_network(network, folds, experts)
        beside.get()

    def stack(fold: Fold) -> Stack:
        in_order = {c.name: experts[fold][c.name] for c in classes}
        fields = fold.features, len(fold.data.classes), list(in_order), in_order
        extras: dict[str, Any] = {k: v for k, v in fold.extras.items() if k not in in_order}
        blend, has_context = Blend([], np.zeros(0)), has_training_context(fold.data)
        return stack_class(
            fold.config, *fields, blend, has_context, shortlist=fold.plan.shortlist, **extras
        )

    return {fold: stack(fold) for fold in experts}


def _fit_in_stage(expert: type[Expert], fold: Fold) -> Expert:
    if expert is EarlierModel:  # It takes no time to fit, and much room to store.
        return expert.fit(fold)
    fit = functools.partial(expert.fit, fold)
    return fold.workspace.fitted(f"{fold.name}_{expert.name}", expert, fit, config=fold.config)


def _fit_network(network: Any, folds: Folds, experts: ExpertsByFold) -> None:
    """Trains it on the judged fold, and goes on from there over all the rows."""
    judged = experts[folds.judged][network.name] = network.fit(folds.judged)
    if folds.final is not folds.judged:
        continued = dataclasses.replace(folds.final, start=judged)
        experts[folds.final][network.name] = network.fit(continued)


def _prepare_encoder(folds: Folds, experts: ExpertsByFold) -> None:
    """Fine-tunes the encoder if the plan says so, and embeds the labelled rows with it."""
    judged, workspace = folds.judged, folds.judged.workspace
    encoder: Any = judged.features.encoder
    if judged.plan.fine_tuning == "classifier":
        # This takes so long that every fold gets the encoder of the judged one.
        tuned = loop.train(fine_tuning_task(encoder, judged), workspace)
        judged.features.use_encoder(encoder.with_weights(tuned["encoder"]), workspace)
        for fold in experts:
            fold.features.encoder = judged.features.encoder
            fold.features.cache = judged.features.cache
            experts[fold][EncoderNetwork.name] = EncoderNetwork(tuned["head"])
    for fold in experts if encoder else ():
        if fold.plan.fine_tuning and fold.plan.shortlist:
            _tune_on_book(encoder, fold)
        elif fold.plan.fine_tuning == "contrastive" and len(fold.training):
            name = "contrastive_on_all_rows" if fold is not judged else "contrastive"
            tuned = loop.train(contrastive_task(name, encoder, fold), workspace)
            fold.features.use_encoder(encoder.with_weights(tuned), workspace)
        labelled = np.union1d(fold.training, fold.unseen)
        fold.features.keep(fold.data.query(labelled).texts + fold.names)


def _tune_on_book(encoder: BertEncoder, fold: Fold) -> None:
    """The synonyms that will set the logits' scale are left out, so that they stay new to it."""
    held_out = without_some_synonyms(fold) if fold.plan.scaled_by_synonyms else None
    if task := book_task(encoder, held_out[0] if held_out else fold):
        task = dataclasses.replace(task, name=f"{fold.name}_{task.name}")
        tuned = loop.train(task, fold.workspace)
        fold.features.use_encoder(encoder.with_weights(tuned["encoder"]), fold.workspace)
        fold.features.class_vectors = unit_length(tuned["classes"])

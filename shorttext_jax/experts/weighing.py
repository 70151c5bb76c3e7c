"""Choosing a stack's weights, from evidence that its experts gave for rows they had not seen."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from shorttext_jax.data.dataset import Dataset, Query, Split
from shorttext_jax.data.near_copies import copy_groups
from shorttext_jax.data.repeats import text_keys
from shorttext_jax.evaluation.listed import Logits
from shorttext_jax.experts.blend import Blend
from shorttext_jax.experts.class_gaps import awaiting_rows
from shorttext_jax.experts.classes import ClassNames
from shorttext_jax.experts.earlier_model import EarlierModel
from shorttext_jax.experts.expert import Evidence, Fold, Scores
from shorttext_jax.experts.familiarity import Familiarity
from shorttext_jax.experts.folds import RowNumbers
from shorttext_jax.experts.plan import is_thinly_labelled
from shorttext_jax.experts.rows import Rows
from shorttext_jax.experts.search.near_ngrams import NearNgrams
from shorttext_jax.experts.search.pooled import Pooled
from shorttext_jax.experts.stack import CANDIDATES, NAME_COSINES, Stack
from shorttext_jax.experts.sureness import AboutOneLabel
from shorttext_jax.training.labels import Targets
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.progress import counting
from shorttext_jax.util.sparse_rows import at_columns

_TOTAL_WITHOUT_LABELS = 15.0  # Every expert then repeats what the names say, so weights are capped.
_EMPTY_CLASS_ALLOWANCE = 4  # An empty class may deserve the rows of this many classes with one.
_ROWS_FOR_CHANCE = 1000
_LOG_SHARE = "sizes/log_share"
_FEWEST_USUAL_ROWS = 6  # With fewer out-of-fold rows, training rows show what evidence is usual.


class OutOfFold(NamedTuple):
    """Labelled rows, each with evidence from experts that had not seen it."""

    rows: RowNumbers
    evidence: Evidence
    truth: sparse.csr_array
    weights: Float[np.ndarray, " rows"]

    @classmethod
    def of(cls, data: Dataset, stacks: Mapping[Fold, Stack]) -> Self:
        """Scores each fold's unseen rows, or a sample of them. Test rows are left out."""
        if not stacks:
            return cls(np.zeros(0, int), {}, data.labels[:0], np.zeros(0, np.float32))
        first = next(iter(stacks))
        config, labelled = first.config, data.with_training(data.rows(*data.labelled_parts))
        unseen = np.concatenate([fold.unseen for fold in stacks])
        unseen = unseen[data.split[unseen] != Split.TEST]
        sample = np.random.default_rng(config.seed).permutation(unseen)[: first.plan.most_held_rows]
        weights, blocks = Targets(labelled, config.class_weight).weights, list[Evidence]()
        for fold, stack in stacks.items():
            rows = fold.unseen[np.isin(fold.unseen, sample)]
            with counting(f"{fold.name} scores".replace("_", " "), len(rows)) as bar:
                for block in stack.evidence(data.query(rows)):
                    blocks.append(block)
                    bar.update(len(next(iter(block.values()))))
            if stack.shortlist:
                weights[rows] *= _weights_beside_empty_classes(fold, data, rows)
            elif EarlierModel.name not in stack.experts:
                # A row that took its whole class with it would teach that empty classes are right.
                truth = data.labels[rows]
                weights[rows] *= (truth @ _class_sizes(fold) > 0) | (truth.sum(axis=1) == 0)
        rows = unseen[np.isin(unseen, sample)]
        signals = [name for name in (blocks or [{}])[0] if name not in config.left_out]
        evidence = {name: np.concatenate([block.pop(name) for block in blocks]) for name in signals}
        return cls(rows, evidence, data.labels[rows], weights[rows])

    def take(self, kept: np.ndarray) -> Self:
        evidence = {signal: scores[kept] for signal, scores in self.evidence.items()}
        return type(self)(self.rows[kept], evidence, self.truth[kept], self.weights[kept])

    def of_rows(self, rows: RowNumbers) -> Self:
        return self if len(rows) == len(self.rows) else self.take(np.isin(self.rows, rows))

    def halves(self, data: Dataset) -> Bool[np.ndarray, " rows"]:
        """Marks about half of the rows, of which the other half has no near-copy."""
        texts = data.query(self.rows).texts
        _, first, groups = np.unique(copy_groups(texts), return_index=True, return_inverse=True)
        return text_keys(texts)[first[groups]] % 2 > 0

    def fit(self, stack: Stack, data: Dataset) -> Blend:
        """Returns the weights that these rows support, with the stack's present ones as a prior."""
        if not self.weights.any():
            return stack.blend
        evidence, truth = {name: self.evidence[name] for name in stack.blend.kinds}, self.truth
        if stack.shortlist:
            truth = sparse.csr_array(at_columns(truth, self.evidence[CANDIDATES]))
        # Classes that await rows are left out, or the weights would learn that they are wrong.
        elif not (kept := ~awaiting_rows(data)).all():
            evidence = {name: scores[:, kept] for name, scores in evidence.items()}
            truth = truth[:, kept]
        blend = stack.blend.fit(evidence, truth, self.weights, data.multi_label)
        if stack.shortlist or not is_thinly_labelled(data):
            return blend
        # No row speaks for a class that its fold lacks, which would overrate the classes' sizes.
        most = np.where(np.array(blend.kinds) == _LOG_SHARE, stack.blend.weights, np.inf)
        return dataclasses.replace(blend, weights=np.minimum(blend.weights, most, dtype=np.float32))


class Weighed(NamedTuple):
    """A stack with its weights, and rows whose logits come from weights fitted without them."""

    stack: Stack
    rows: RowNumbers
    logits: Logits


Weigh = Callable[[Stack, Fold, Dataset, OutOfFold], Weighed]


def with_prior(stack: Stack, fold: Fold) -> Stack:
    """Returns the stack with the weights that its experts have before any row is scored."""
    signals, left_out = set(next(stack.evidence(Query([""])))), set(stack.config.left_out)
    if unknown := {name for name in left_out if name.split("/")[0] in stack.experts} - signals:
        raise InputError(
            f"--without_experts: there is no signal {min(unknown)!r}. There are "
            f"{', '.join(sorted(signals))}."
        )
    signals -= left_out
    if stack.shortlist:
        return dataclasses.replace(stack, blend=_prior_of_a_shortlist(stack, signals))
    earlier = fold.extras.get(EarlierModel.name)
    # Class names alone are too few words for the experts that only count words.
    names_alone = not (fold.data.labels.nnz or earlier)
    needs_vectors = names_alone and any(expert.reads_vectors for expert in stack.experts.values())
    prior: dict[str, float] = {}
    for name, expert in stack.experts.items():
        if expert.reads_vectors or not (needs_vectors and stack.features.encoder):
            offered = expert.weights | (expert.weights_without_labels if names_alone else {})
            prior |= {f"{name}/{signal}": weight for signal, weight in offered.items()}
    prior = {signal: weight for signal, weight in prior.items() if signal in signals}
    weights = np.array(list(prior.values()), np.float32)
    if names_alone:
        of_names = np.array([not signal.startswith(f"{Pooled.name}/") for signal in prior])
        weights[of_names] *= min(1, _TOTAL_WITHOUT_LABELS / max(weights[of_names].sum(), 1))
    if earlier:  # The earlier model and the new experts count as far as each has rows.
        new_rows = len(fold.training)
        old_rows = new_rows if earlier.trained is None else len(earlier.trained)
        new_share = np.clip(new_rows / max(new_rows + old_rows, 1), 0.01, 0.99)
        is_earlier = [name.startswith(f"{EarlierModel.name}/") for name in prior]
        weights *= np.where(is_earlier, 1 - new_share, new_share)
    return dataclasses.replace(stack, blend=Blend(list(prior), weights))


def _prior_of_a_shortlist(stack: Stack, signals: set[str]) -> Blend:
    """Without an encoder's evidence, that of the n-grams has to count for more."""
    prior = {
        f"{name}/{signal}": weight * (1 + (name == NearNgrams.name and not stack.features.encoder))
        for name, expert in stack.experts.items()
        for signal, weight in expert.weights.items()
        if f"{name}/{signal}" in signals
    }
    return Blend(list(prior), np.array(list(prior.values()), np.float32))


def weigh(
    stack: Stack, fold: Fold, data: Dataset, scored: OutOfFold, keep: tuple[str, ...] = ()
) -> Weighed:
    """Fits the weights, and drops each expert that gets none, unless it is one to `keep`."""
    logits = np.zeros(scored.truth.shape, np.float32)
    odd = scored.halves(data)  # Each half is scored with weights from the other half.
    for half in filter(np.any, (odd, ~odd)):
        other = dataclasses.replace(stack, blend=scored.take(~half).fit(stack, data))
        logits[half] = other.logits(scored.take(half).evidence)
    blend = scored.fit(stack, data).without_zeros()
    if EarlierModel.name in stack.experts:  # A few new rows must not spoil that model's answers.
        cautious = dataclasses.replace(stack, keeps_earlier_answers=True)
        unrevised = cautious.logits(scored.evidence) if len(scored.rows) else logits
        if not (len(logits) and _is_clearly_better(logits, unrevised, scored.truth)):
            stack, blend, logits = cautious, stack.blend.without_zeros(), unrevised
    keep += (ClassNames.name,) * fold.plan.hides_classes
    used = {*keep, EarlierModel.name, *(signal.partition("/")[0] for signal in blend.kinds)}
    stack = stack.with_experts([name for name in stack.expert_names if name in used])
    return Weighed(dataclasses.replace(stack, blend=blend), scored.rows, logits)


def with_familiarity(stack: Stack, fold: Fold, scored: OutOfFold) -> Stack:
    """Returns the stack, knowing how much evidence the best class of an ordinary text has."""
    earlier = fold.extras.get(EarlierModel.name)
    # Sigmoids can all be low by themselves, and an earlier model's expert may do this already.
    if fold.data.multi_label or (earlier and earlier.scorer.familiarity):
        return stack
    usual = scored.evidence
    if len(scored.rows) < _FEWEST_USUAL_ROWS:
        if not len(fold.training):
            return stack
        usual = next(stack.evidence(fold.data.query(fold.training)))
    return dataclasses.replace(stack, familiarity=Familiarity.fit(stack.text_logits(usual)))


def with_about_one_label(stack: Stack, fold: Fold) -> Stack:
    """Returns the stack with a level for its sigmoids, if no labelled row has set one."""
    data, has_earlier = fold.data, EarlierModel.name in stack.experts
    if not data.multi_label or data.labels.nnz or has_earlier or len(data.classes) < 2:
        return stack
    if NAME_COSINES not in stack.blend.kinds:
        return stack
    # Where descriptions or synonyms say what a class is, a text need not be like its name.
    most = _ROWS_FOR_CHANCE if len(fold.names) == len(data.classes) else 0
    rows = data.distinct_unlabelled(most, fold.config.seed)
    cosines = np.zeros((0, len(data.classes)), np.float32)
    if len(rows):
        read = Rows(data.query(rows), stack.features)
        cosines = stack.experts[ClassNames.name].score(read)[NAME_COSINES.partition("/")[2]]
    return dataclasses.replace(stack, about_one_label=AboutOneLabel.fit(cosines))


def _is_clearly_better(logits: Scores, others: Scores, truth: sparse.csr_array) -> bool:
    """Returns whether `logits` are right more often, by two deviations of McNemar's test."""
    rows = np.arange(len(logits))
    right, others_right = (truth[rows, each.argmax(axis=1)] for each in (logits, others))
    return bool(right.sum() - others_right.sum() > 2 * np.sqrt(np.sum(right != others_right)))


def _weights_beside_empty_classes(
    fold: Fold, data: Dataset, rows: RowNumbers
) -> Float[np.ndarray, " rows"]:
    """Returns what each row counts for, which is less if it took its whole class out of the fold.

    Such a row stands for a new row of an empty class. If someone has given each class one example,
    there are many such rows and hardly any empty classes.
    """
    sizes, truth = data.labels.sum(axis=0), data.labels[rows]
    share = min(1.0, _EMPTY_CLASS_ALLOWANCE * np.sum(sizes == 0) / max(np.sum(sizes == 1), 1))
    return np.where((truth @ _class_sizes(fold) > 0) | (truth.sum(axis=1) == 0), 1, share)


def _class_sizes(fold: Fold) -> Float[np.ndarray, " classes"]:
    return fold.data.labels[fold.training].sum(axis=0).astype(float)

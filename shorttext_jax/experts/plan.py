"""What a stack will fit, decided from the data's sizes and the settings.

Every threshold on the data's size is in this file.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.experts.class_gaps import awaiting_rows
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.text.ngrams import MAX_FEATURES
from shorttext_jax.util.errors import InputError

# Up to this many labelled rows, unlabelled rows add to them, and contrastive fine-tuning is quick.
FEW_LABELS = 4000
# Above this many labelled rows, a network has enough to learn from, and replaces the kernel.
ROWS_FOR_A_NETWORK = 12_000
# Beside an encoder, the word network adds nothing for its time until there are this many rows.
ROWS_FOR_TWO_NETWORKS = 50_000
# With fewer labelled rows, 8-bit products would save under half a minute.
ROWS_FOR_8_BITS = 25_000
# With more labelled rows, the first folds give enough out-of-fold rows to fit the weights.
ROWS_FOR_ALL_FOLDS = 8000
# With fewer validation rows, the weighted sum is calibrated far better than a ranker can be.
VALIDATION_ROWS_FOR_A_RANKER = 200

# With more classes, the experts search for a shortlist of each row's classes, and score only those.
CLASSES_FOR_A_SHORTLIST = 1000
# A graph's votes score every class in any case, so a search saves less there.
GRAPH_CLASSES_FOR_A_SHORTLIST = 5000
# With fewer out-of-fold rows, the weighted sum orders a shortlist as well as a ranker does.
ROWS_FOR_A_RANKER = 1000

_MOST_FOLDS = 5
_ROWS_OF_A_KNOWN_CLASS = 3
_WEIGHING_ROWS, _RANKER_ROWS = 2000, 4000  # the out-of-fold training rows that each needs
_FEWEST_UNLABELLED, _MOST_UNLABELLED = 30, 6000
_MOST_HELD_ROWS = 20_000
# These bound memory. Each is a number of rows times the number of classes.
_MOST_COEFFICIENTS, _MOST_HELD_SCORES = 10_000_000, 6_000_000
_APPROXIMATE_ANCHORS = 3000
# A fold only has to show how far to trust the `taught` expert, so it makes do with fewer anchors.
_TAUGHT_ANCHORS, _TAUGHT_ANCHORS_IN_A_FOLD = 1200, 250

_SHORTLIST, _SHORTLIST_RANKER_ROWS = 48, 8000
_ROWS_FOR_A_SCALE, _MOST_POOLED, _WHITENING_ROWS = 100, 20_000, 4000
_MOST_WHOLE_CLASSES = 0.5
_RIVAL_VALUES = 40_000_000
_MOST_EXACT_VECTORS = 60_000
_NGRAMS_OF_A_BOOK, _DOCUMENTS_OF_A_BOOK = 2_000_000, 10_000
# The first group costs rows × classes. The second takes its place where there is a shortlist.
_FOR_ALL_CLASSES = (
    *("ngrams", "names", "word_means", "kernel", "taught", "encoder_network", "word_network"),
)
_FOR_A_SHORTLIST = "near_ngrams", "rivals", "contexts", "near_vectors", "related"


@dataclasses.dataclass(frozen=True)
class Plan:
    """The experts and folds of one fit, and the sizes that they work at."""

    experts: list[str]
    # Networks and fine-tuning are too slow for folds, so 0 means that validation rows stand in.
    most_folds: int
    wanted_rows: int | None  # Folds stop once they hold this many training rows. None fits all.
    most_held_rows: int  # The most out-of-fold rows whose evidence is held in memory.
    fine_tuning: Literal["", "contrastive", "classifier"]
    has_network: bool
    word_vectors_by_fold: bool  # Folds share one set of word vectors, unless an expert reads them.
    word2vec: bool  # It takes minutes where LSA takes seconds, which only a word network repays.
    kernel_anchors: int  # The most rows that the kernel compares a text with.
    unlabelled_rows: int  # The most that the teacher labels.
    taught_anchors: int  # How many of those the `taught` expert compares a text with.
    taught_anchors_in_a_fold: int
    ranker: bool
    hides_classes: bool  # Further folds hide whole classes, since some classes have only a name.
    thinly_labelled: bool = False  # The classes' sizes are then mostly chance.
    shortlist: int | None = None  # How many classes are scored for a row. None is all of them.
    scaled_by_synonyms: bool = False  # Too few rows are labelled to set the logits' scale.
    # This share of the classes have all their rows in one fold, to stand for classes with none.
    whole_class_share: float = 0.0
    pooled_rows: int = _MOST_POOLED
    whitening_rows: int = 0  # This many unlabelled rows show how texts spread within classes.
    rival_values: int = _RIVAL_VALUES  # How many rivals' n-grams the SVMs of one fit may read.
    most_ngrams: int = MAX_FEATURES
    most_documents: int | None = None  # The word vectors are fitted on a sample of this size.
    most_exact_vectors: int = _MOST_EXACT_VECTORS  # Among more, a search is approximate.

    def __str__(self) -> str:
        steps = [f"experts {', '.join(self.experts)}"]
        steps += [f"a shortlist of {self.shortlist} classes"] * bool(self.shortlist)
        steps += [f"{self.fine_tuning} fine-tuning"] * bool(self.fine_tuning)
        source = f"up to {self.most_folds} folds" if self.most_folds else "the validation rows"
        steps += [f"weights{' and a ranker' * self.ranker} from {source}"]
        steps += ["further folds for the classes with no rows"] * self.hides_classes
        return "; ".join(steps)


def make_plan(config: PlusConfig, data: Dataset, expert_classes: Sequence[Any]) -> Plan:
    """Returns the plan for `data`, which has been through `for_training`."""
    whole = data.with_training(data.rows(*data.learnt_parts))
    rows, classes = len(whole.rows(Split.TRAIN)), len(data.classes)
    if has_shortlist(config, data) and not any(e.name == "earlier_model" for e in expert_classes):
        return _plan_with_a_shortlist(config, data, whole, expert_classes)
    has_encoder, has_graph = config.encoder != "none", "graph" in config.uses
    few_labels = rows <= FEW_LABELS and not data.multi_label
    fine_tuning: Any = ("contrastive" if few_labels else "classifier") * (
        config.fine_tune_layers > 0
    )

    # With a graph, the ranker gains more from several folds than a network would give.
    encoder_network = fine_tuning == "classifier" or (
        has_encoder and rows > ROWS_FOR_A_NETWORK and not has_graph
    )
    offered = {expert.name: expert for expert in _not_left_out(config, expert_classes)}
    most_rows = _MOST_COEFFICIENTS // classes
    unlabelled = min(_MOST_UNLABELLED, most_rows)
    enough_unlabelled = max(_FEWEST_UNLABELLED, rows // 2, classes)
    taught = (
        has_encoder
        and few_labels
        and "taught" in offered
        and len(data.distinct_unlabelled(unlabelled, 0)) >= enough_unlabelled
    )
    many_validation_rows = len(data.rows(Split.VALIDATION)) >= VALIDATION_ROWS_FOR_A_RANKER
    suits_the_size = {
        # With no labelled row, the `taught` expert knows all that the kernel would, and more.
        "kernel": has_encoder and not encoder_network and (rows > 0 or not taught),
        "taught": taught,
        "pooled": not rows and bool(data.usable_columns) and _has_a_pool(config, data),
        "encoder_network": encoder_network,
        "word_network": rows > (ROWS_FOR_TWO_NETWORKS if has_encoder else ROWS_FOR_A_NETWORK),
    } | dict.fromkeys(_FOR_A_SHORTLIST, False)
    chosen = [
        expert
        for name, expert in offered.items()
        if suits_the_size.get(name, True) and expert.suits(config, whole)
    ]
    if not chosen:
        raise InputError("--without_experts leaves no expert that can learn from this data.")
    names = [expert.name for expert in chosen]
    has_network = any(expert.is_network for expert in chosen)
    too_slow_for_folds = fine_tuning or has_network
    entries = rows + sum(map(len, data.synonyms.values()))
    exact_kernel = entries <= ROWS_FOR_A_NETWORK and entries + classes <= most_rows
    return Plan(
        experts=names,
        most_folds=0 if too_slow_for_folds else _MOST_FOLDS,
        wanted_rows=(
            (_RANKER_ROWS if has_graph else _WEIGHING_ROWS)
            if len(data.rows(*data.labelled_parts)) > ROWS_FOR_ALL_FOLDS
            else None
        ),
        most_held_rows=min(_MOST_HELD_ROWS, _MOST_HELD_SCORES // classes),
        fine_tuning=fine_tuning,
        has_network=has_network,
        word_vectors_by_fold=any(expert.reads_word_vectors for expert in chosen),
        word2vec="word_network" in names,
        kernel_anchors=(
            entries + 2 * classes if exact_kernel else min(_APPROXIMATE_ANCHORS, most_rows)
        ),
        unlabelled_rows=unlabelled,
        taught_anchors=_TAUGHT_ANCHORS,
        taught_anchors_in_a_fold=_TAUGHT_ANCHORS_IN_A_FOLD,
        ranker="votes" in names and many_validation_rows and not too_slow_for_folds,
        thinly_labelled=is_thinly_labelled(whole),
        hides_classes=empty_class_rows(whole) > 0
        and len(whole.labels_of(Split.TRAIN)) > 1
        and not too_slow_for_folds
        and "earlier_model" not in names,
        scaled_by_synonyms=not rows and bool(data.synonyms) and "earlier_model" not in names,
    )


def has_shortlist(config: Any, data: Dataset) -> bool:
    """Returns whether the classes are too many to score them all for each row."""
    most = GRAPH_CLASSES_FOR_A_SHORTLIST if "graph" in config.uses else CLASSES_FOR_A_SHORTLIST
    return len(data.classes) > most


def _plan_with_a_shortlist(
    config: PlusConfig, data: Dataset, whole: Dataset, expert_classes: Sequence[Any]
) -> Plan:
    rows, scored = len(whole.rows(Split.TRAIN)), len(data.rows(Split.TRAIN, Split.VALIDATION))
    unsuited = {*_FOR_ALL_CLASSES}
    if rows > FEW_LABELS or not _has_a_pool(config, data):
        unsuited.add("pooled")
    names = [
        expert.name
        for expert in _not_left_out(config, expert_classes)
        if expert.name not in unsuited and expert.suits(config, whole)
    ]
    if not {"near_ngrams", "near_vectors"} & set(names):
        raise InputError("--without_experts leaves no expert that can search this many classes.")
    missing = awaiting_rows(whole).sum() * empty_class_rows(whole) * (not config.fine_tune_layers)
    return Plan(
        experts=names,
        most_folds=_MOST_FOLDS,
        # A fine-tuned encoder has learnt every row outside the first fold.
        wanted_rows=1 if config.fine_tune_layers else _SHORTLIST_RANKER_ROWS,
        most_held_rows=_MOST_HELD_ROWS,
        fine_tuning="contrastive" if config.fine_tune_layers else "",
        has_network=False,
        word_vectors_by_fold=False,
        word2vec=False,
        kernel_anchors=0,
        unlabelled_rows=0,
        taught_anchors=0,
        taught_anchors_in_a_fold=0,
        ranker=scored >= ROWS_FOR_A_RANKER * (_MOST_FOLDS if config.fine_tune_layers else 1),
        hides_classes=False,
        shortlist=min(_SHORTLIST, len(data.classes)),
        scaled_by_synonyms=scored < _ROWS_FOR_A_SCALE,
        whole_class_share=min(missing / max(missing + rows, 1), _MOST_WHOLE_CLASSES),
        whitening_rows=_WHITENING_ROWS * ("pooled" in names),
        most_ngrams=_NGRAMS_OF_A_BOOK,
        most_documents=_DOCUMENTS_OF_A_BOOK,
    )


def _has_a_pool(config: PlusConfig, data: Dataset) -> bool:
    """Returns whether there are enough unlabelled rows to pool, and names to label them by."""
    enough = len(data.distinct_unlabelled(_FEWEST_UNLABELLED, 0)) >= _FEWEST_UNLABELLED
    return enough and config.label_sharing


def empty_class_rows(data: Dataset) -> float:
    """Returns how many rows a class with none is taken to deserve: as many as a small class has.

    It is 0 if small classes have hardly any rows, since ordinary folds then empty classes too.
    """
    sizes = data.labels[:, : len(data.classes)].sum(axis=0)
    if data.multi_label or not (sizes.any() and awaiting_rows(data).any()):
        return 0
    small = float(np.quantile(sizes[sizes > 0], 0.25))
    return small if small >= _ROWS_OF_A_KNOWN_CLASS else 0


def is_thinly_labelled(data: Dataset) -> bool:
    """Returns whether the labels are so few that a listed class may lack rows by mere chance."""
    sizes = data.labels[:, : len(data.classes)].sum(axis=0)
    has_empty = bool(data.descriptions) and sizes.any() and awaiting_rows(data).any()
    return bool(has_empty and not (data.multi_label or empty_class_rows(data)))


def wants_8_bits(config: PlusConfig, data: Dataset) -> bool:
    """Returns whether the encoder should multiply in 8 bits, which only a frozen one can."""
    texts = data.labelled_count + sum(map(len, data.synonyms.values()))
    texts += len(data.classes) * has_shortlist(config, data)
    bits = config.encoder_bits or (8 if texts >= ROWS_FOR_8_BITS else 32)
    return bits == 8 and config.encoder != "none" and not config.fine_tune_layers


def wants_large_encoder(config: Any, data: Dataset) -> bool:
    """Returns whether `--encoder=auto` can afford a larger encoder, which it fine-tunes."""
    texts = len(data.rows(*data.learnt_parts)) + sum(map(len, data.synonyms.values()))
    is_tuned = getattr(config, "fine_tune_layers", 0) > 0
    return is_tuned and texts <= FEW_LABELS and not has_shortlist(config, data)


def _not_left_out(config: PlusConfig, expert_classes: Sequence[Any]) -> list[Any]:
    known = [expert.name for expert in expert_classes]
    if unknown := [name for name in config.left_out if name.partition("/")[0] not in known]:
        raise InputError(
            f"--without_experts: {config.name} has no expert {unknown[0]!r}. "
            f"It has {', '.join(known)}."
        )
    return [expert for expert in expert_classes if expert.name not in config.left_out]
